"""A user's own code: hashes that tell its versions apart, and the consent to run it.

A record is data. The code that it names runs only once this user has named that code too.
"""

import importlib.util
import inspect
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from importlib.machinery import PathFinder
from pathlib import Path
from shlex import quote
from typing import Any

from icltools.core.errors import UserError
from icltools.core.files import cache_dir
from icltools.core.hashing import digest, digest_file

MAX_DEPTH = 6


def code_of(name: str) -> str | None:
    """The hash of the file or module in `FILE.py:NAME` or `package.module:NAME`. None if it is not there."""
    source = name.rpartition(":")[0]
    if source.endswith(".py"):
        return digest_file(Path(source)) if Path(source).is_file() else None
    return _module_code(source) if source else None


@cache  # as Python's own import is
def _module_code(module: str) -> str | None:
    """Hash a module's file. It is looked for step by step, since `find_spec` would import its packages."""
    top, *inner = module.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):  # such as `__main__`
        return "unknown"
    for part in inner:
        folders = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(folders)) if folders else None
    if not spec:
        return None
    return digest_file(Path(spec.origin)) if spec.origin and Path(spec.origin).is_file() else "unknown"


def code_in_memory(value: Any) -> str:
    """Hash a function, class or object, with the plain values and its module's functions that it uses."""
    return digest(_outline(value, getattr(getattr(value, "func", value), "__module__", None), MAX_DEPTH))


def _outline(value: Any, module: str | None, depth: int) -> Any:
    if isinstance(value, str | int | float | bytes | Path | None):
        return repr(value)
    if not depth:
        return None
    inner = partial(_outline, module=module, depth=depth - 1)
    if isinstance(value, list | tuple | dict | set | frozenset):
        parts = [digest(inner(item)) for item in (value.items() if isinstance(value, dict) else value)]
        return sorted(parts) if isinstance(value, set | frozenset) else parts
    if isinstance(value, partial):
        return [_outline(value.func, module, depth), inner(value.args), inner(value.keywords)]
    if inspect.ismethod(value):
        return [_outline(value.__func__, module, depth), inner(value.__self__)]
    if inspect.iscode(value):
        return [value.co_code.hex(), value.co_names, [_outline(c, module, depth) for c in value.co_consts]]
    if inspect.isfunction(value) and (value.__module__ == module or depth == MAX_DEPTH):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = _public(
            {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        )
        return [
            *map(inner, (value.__code__, value.__defaults__, value.__kwdefaults__, *cells, *used.values()))
        ]
    if inspect.isclass(value) and value.__module__ == module:
        return [
            inner(member)
            for base in value.__mro__
            if base.__module__ == module
            for member in _public(vars(base)).values()
        ]
    if type(value).__module__ == module and hasattr(value, "__dict__"):
        return [_outline(type(value), module, depth), inner(_public(vars(value)))]
    return getattr(value, "__qualname__", type(value).__qualname__)


def _public(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out values with private names, so that a cache or a counter can change and keep the hash."""
    return {name: member for name, member in values.items() if not name.startswith("_") or callable(member)}


def _names(code: Any) -> list[str]:
    return [
        *code.co_names,
        *(name for constant in code.co_consts if inspect.iscode(constant) for name in _names(constant)),
    ]


_allowed: set[str] = set()


def allow(name: str) -> None:
    """Remember that the user has named this code, as it is now."""
    if key := _consent_key(name):
        _allowed.add(key)
        with suppress(OSError):  # without a cache to write to, each later command needs --plugin
            (cache_dir("plugins") / key).touch()


def check_allowed(name: str, recorded_code: str | None = None) -> None:
    """Refuse a plug-in that a record names, unless the user has named it too. Nothing of it is imported."""
    if not (key := _consent_key(name)):
        if ":" in name:
            raise UserError(f"the record names the plug-in {name}, which is not there; run this where it is")
        return
    if recorded_code and recorded_code != code_of(name):
        raise UserError(f"{name} has changed since the stage that named it; run that stage again")
    with suppress(OSError):
        if key in _allowed or (cache_dir("plugins") / key).exists():
            return
    raise UserError(
        f"the record names the plug-in {name}, and would run its code; "
        f"read that code, and if you trust it give --plugin {quote(name)} once"
    )


def _consent_key(name: str) -> str | None:
    if (
        ":" not in name and Path(name).is_dir()
    ):  # sentence-transformers 5 runs the code in an embedder's folder
        files = sorted(Path(name).rglob("*.py"))
        return digest(list(map(digest_file, files))) if files else None
    source, _, attribute = name.rpartition(":")
    # A file may move. A module's name counts, since importing it runs its packages too.
    return (code := code_of(name)) and digest(code, attribute, "" if source.endswith(".py") else source)
