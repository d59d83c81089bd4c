"""An option is declared once, as an annotation. Its flag, help, check and place in the setup follow."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin, get_type_hints

from icltools.core.errors import UserError
from icltools.core.jsonl import as_file, records_in

P = ParamSpec("P")
T = TypeVar("T")

REQUIRED = inspect.Parameter.empty
NOUNS = {bool: "true or false", int: "a whole number", float: "a number", str: "one text", Path: "a path"}


@dataclass(frozen=True)
class Option:
    """As in `rate: Annotated[float, Option("Share of rows.", ge=0, le=1)] = 0.5`."""

    help: str
    ge: float | None = None
    le: float | None = None
    recorded: bool = True
    """Whether it can change a result, and so belongs in the setup."""
    file: bool = False
    """A file to read, which the setup names by its content."""
    commas: bool = False
    """A list that the command line takes with commas, instead of repeating the flag."""
    flag: str | None = None


@dataclass(frozen=True)
class Declared:
    name: str
    kinds: tuple[Any, ...]
    """The types that it takes. The first is the command line's."""
    default: Any
    option: Option
    panel: str | None = None

    @property
    def flag(self) -> str:
        return self.option.flag or flag(self.name)

    @property
    def help(self) -> str:
        plain = isinstance(self.default, int | float | str) and not isinstance(self.default, bool)
        return self.option.help + (f" Default: {self.default}." if plain and self.default != "" else "")

    def check(self, value: Any) -> Any:
        """The value in its declared type. Where it may have several, it is left alone."""
        kind, option = self.kinds[0], self.option
        if option.file:
            return as_file(value)
        if len(self.kinds) > 1 or (type(value) is type(self.default) and value == self.default):
            return value
        import msgspec

        value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's numbers
        if get_origin(kind) is Sequence:
            (item,) = get_args(kind)
            kind = list[Annotated[int, msgspec.Meta(ge=option.ge)]] if item is int else list[str]
            if isinstance(value, str):
                value = [part.strip() for part in value.split(",")] if option.commas else [value]
        elif get_origin(kind) is Mapping and isinstance(value, Mapping):
            value = {str(key): item for key, item in value.items()}
        elif kind is str and type(value) in (int, float):  # --set reads digits as a number
            value = str(value)
        elif kind in (int, float):
            kind = Annotated[kind, msgspec.Meta(ge=option.ge, le=option.le)]
        try:
            return Path(value) if kind is Path else msgspec.convert(value, kind, strict=False)
        except (msgspec.ValidationError, TypeError):
            raise UserError(
                f"{self.flag.partition('/')[0]} must be {self._wanted()}, not {value!r}"
            ) from None

    def _wanted(self) -> str:
        kind, least, most = self.kinds[0], self.option.ge, self.option.le
        if get_origin(kind) is Literal:
            return " or ".join(get_args(kind))
        many = "whole numbers" if int in get_args(kind) else "a list of texts"
        noun = NOUNS.get(kind, "a dictionary" if get_origin(kind) is Mapping else many)
        if least is None:
            return noun
        return f"{noun}, {least} or more" if most is None else f"{noun} from {least} to {most}"


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def declared(owner: Any) -> dict[str, Declared]:
    """The annotated attributes of a class, or parameters of a function."""
    found = {}
    for name, hint in get_type_hints(owner, include_extras=True).items():
        if get_origin(hint) is Annotated and isinstance(option := hint.__metadata__[0], Option):
            kind = hint.__origin__
            kinds = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
            if isinstance(owner, type):
                default = getattr(owner, name, REQUIRED)
            else:
                default = inspect.signature(owner).parameters[name].default
            found[name] = Declared(
                name, tuple(one_kind for one_kind in kinds if one_kind is not NoneType), default, option
            )
    return found


def command(**panels: Mapping[str, Declared]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Makes a function the Python form of a command: its declared arguments are checked, and None stands for
    the default. `panels` has the options that it hands on as `**more`, which its signature then shows."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        own, signature = declared(function), inspect.signature(function)
        more = {
            name: replace(declaration, panel=panel)
            for panel, members in panels.items()
            for name, declaration in members.items()
            if name not in signature.parameters
        }

        @wraps(function)
        def checked(*args: Any, **given: Any) -> T:
            given = {k: own[k].check(v) if k in own else v for k, v in given.items() if v is not None}
            if "records" in given and "records" in signature.parameters:
                args = (given.pop("records"), *args)
            if args and "records" in signature.parameters:
                args = (records_in(args[0]), *args[1:])
            return function(*args, **given)

        shown = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=declaration.kinds[0] | None
            )
            for name, declaration in more.items()
        ]
        parameters = sorted([*signature.parameters.values(), *shown], key=lambda parameter: parameter.kind)
        vars(checked).update(__signature__=signature.replace(parameters=parameters), options=own | more)
        return checked

    return decorate


def checked(command: str, given: Mapping[str, Any], known: Mapping[str, Declared]) -> dict[str, Any]:
    if unknown := sorted(given.keys() - known.keys()):
        raise UserError(f"there is no option {unknown[0]}; see `icl {command} --help`")
    return {name: known[name].check(value) for name, value in given.items()}
