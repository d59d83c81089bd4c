"""A command's flags, from the options that its function declares."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import orjson
from typer import Argument, Option

from icltools.core.declared import REQUIRED, Declared
from icltools.core.errors import UserError

Command = Callable[..., int | None]

Files = Annotated[list[Path] | None, Argument(help="JSON Lines files; stdin if none.", show_default=False)]


def flags_of(source: Any) -> Callable[[Command], Command]:
    """Adds a flag for each option of a library function, or in a dictionary. They go to `**options`."""
    options: Mapping[str, Declared] = source if isinstance(source, dict) else source.options

    def decorate(command: Command) -> Command:
        own = [
            parameter
            for parameter in inspect.signature(command).parameters.values()
            if parameter.kind != parameter.VAR_KEYWORD
        ]
        added = {
            name: declaration
            for name, declaration in options.items()
            if name not in [parameter.name for parameter in own]
        }

        @wraps(command)
        def expanded(**values: Any) -> int | None:
            given = {name: _parsed(declaration, values.pop(name)) for name, declaration in added.items()}
            return command(**values, **{name: value for name, value in given.items() if value is not None})

        every = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own] + [
            *map(_parameter, added.values())
        ]
        vars(expanded).update(__signature__=inspect.Signature(every))
        expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in every}
        return expanded

    return decorate


def refuse_repeats(*flags: str) -> None:
    """For flags that say what is tested. Only the last would count, and all would seem to have passed."""
    words = [word.partition("=")[0] for word in sys.argv]
    if repeated := [flag for flag in flags if words.count(flag) > 1]:
        remedy = (
            "name all in one, with commas" if repeated[0] in ("--threats", "--fields") else "run it for each"
        )
        raise UserError(f"{repeated[0]} is given more than once, and only one can count; {remedy}")


def _parameter(declaration: Declared) -> inspect.Parameter:
    kind, origin, names = declaration.kinds[0], get_origin(declaration.kinds[0]), declaration.flag
    if origin is Literal or declaration.option.commas:
        kind = str
    elif origin in (Sequence, Mapping):
        kind = list[Path] if Path in get_args(kind) else list[str]
    elif kind is bool and declaration.default is not False and declaration.option.recorded:
        names = f"{names}/--no-{names[2:]}"
    metavar = "KEY=VALUE" if origin is Mapping else None
    option = Option(
        names, help=declaration.help, metavar=metavar, rich_help_panel=declaration.panel, show_default=False
    )
    default = REQUIRED if declaration.default is REQUIRED else None  # the function has the real one
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        declaration.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _parsed(declaration: Declared, value: Any) -> Any:
    if value is None or value == []:
        return None
    if declaration.option.commas:
        return declaration.check(value)
    if get_origin(declaration.kinds[0]) is not Mapping:
        return value
    if wrong := [item for item in value if "=" not in item]:
        raise UserError(f"{declaration.flag} {wrong[0]}: write it as KEY=VALUE")
    keys = [item.partition("=")[0].strip() for item in value]
    if declaration.flag == "--column" and len(set(keys)) < len(keys):
        raise UserError(
            "--column names one field twice; give each column a field of its own, or join two as A+B"
        )
    pairs = {key.strip(): text.strip() for key, _, text in (item.partition("=") for item in value)}
    for key, text in pairs.items() if Any in get_args(declaration.kinds[0]) else ():
        with suppress(orjson.JSONDecodeError):  # a value that is JSON, such as 3 or true, is read as JSON
            pairs[key] = orjson.loads(text)
    return pairs
