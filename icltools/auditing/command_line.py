"""An audit's options as they may be written down: as a command that runs when it is pasted."""

import re
import shlex
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import orjson

from icltools.core.containers import as_list
from icltools.core.declared import Declared, flag
from icltools.core.secrets import OWN, VARIABLE, is_private, may_show_header, may_show_url, own_values
from icltools.models.app.source import is_url


def without_private(given: Mapping[str, Any]) -> dict[str, Any]:
    """A variable takes the place of each private value."""
    shown = dict(given)
    for name, value in given.items():
        if name == "header":
            shown[name] = [_shown_header(line) for line in as_list(value)]
        elif name == "body":
            shown[name] = value if _may_show_body(value) else _variable(name)
        elif name == "app" and isinstance(value, list | tuple):
            shown[name] = [
                _variable(name, str(number)) if is_url(app) and not may_show_url(app) else app
                for number, app in enumerate(value, 1)
            ]
        elif name.endswith("endpoint") or (name == "app" and is_url(value)):
            shown[name] = value if may_show_url(value) else _variable(name)
        elif name == "request":
            shown[name] = {
                field: _variable(name, field) if _is_spelled_out(field, item) else item
                for field, item in value.items()
            }
    return shown


def command_line(
    command: str, given: Mapping[str, Any], known: Mapping[str, Declared], in_config: Mapping[str, Any]
) -> str:
    """`in_config` has the options that come from a config file, with that file as `config`."""
    shown, words = without_private(given), ["icl", command]
    left_in_config = [name for name in shown if name in in_config and shown[name] != given[name]]
    if left_in_config:
        words += ["--config", str(in_config["config"])]
    for name, value in shown.items():
        if name not in left_in_config:
            words += _words(known[name], value)
    return shlex.join(words)


def _words(declaration: Declared, value: Any) -> list[str]:
    name, option = declaration.name, declaration.flag
    if isinstance(value, bool):
        has_opposite = declaration.default is not False and declaration.option.recorded
        return [option] if value else [flag(f"no_{name}")] if has_opposite else []
    if declaration.option.commas:
        return [option, ",".join(value)] if value else []
    if isinstance(value, Mapping) and name not in ("body", "task"):
        return [word for key, item in value.items() for word in (option, f"{key}={_as_word(item)}")]
    if name == "body":
        return [option, _as_word(value)]
    items = [value] if declaration.kinds[0] is Path or name == "store" else as_list(value)
    return [word for item in items for word in (option, _named(name, item))]


def _as_word(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value, default=str).decode()


def _named(name: str, value: Any) -> str:
    if isinstance(value, str | PathLike | int | float):
        return str(value)
    return getattr(value, "__name__", name.upper())  # it was in memory


def _variable(*names: str) -> str:
    return "${" + OWN + re.sub(r"\W", "_", "_".join(names)).upper() + "}"


def _shown_header(line: str) -> str:
    name, colon, _ = line.partition(":")
    if colon and may_show_header(line):
        return line
    return f"{name}: {_variable('header', name.strip())}" if colon else _variable("header")


def _may_show_body(body: Any) -> bool:
    try:
        return not any(own_values(orjson.loads(body) if isinstance(body, str) else body))
    except orjson.JSONDecodeError:
        return bool(VARIABLE.fullmatch(body))


def _is_spelled_out(field: str, value: Any) -> bool:
    return is_private(field, value) and not VARIABLE.fullmatch(str(value))
