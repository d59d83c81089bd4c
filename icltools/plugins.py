"""Recipes, retrievers and defences by name. Built-ins load the way that users' own do.

A record is data: the code that it names runs only once this user has named that code too.
"""

import importlib
import importlib.util
import runpy
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from shlex import quote
from typing import Any

from icltools.errors import UserError, choose, first_line
from icltools.files import cache_dir
from icltools.hashing import digest, digest_file

_allowed: set[str] = set()


def load(kind: str, name: str, built_in: Mapping[str, str]) -> Any:
    """The object behind a built-in name, `file.py:name` or `package.module:name`."""
    target = name if ":" in name else choose(kind, name, built_in)
    source, _, attribute = target.rpartition(":")
    try:
        is_file = source.endswith(".py")
        members = _run(source, _code(name)) if is_file else vars(importlib.import_module(source))
    except (ImportError, OSError, SyntaxError) as error:
        raise UserError(f"cannot load the {kind} {name}: {first_line(error)}") from error
    if attribute not in members:
        raise UserError(f"cannot load the {kind} {name}: {source} defines no {attribute!r}")
    return members[attribute]


def identity(name: str) -> dict[str, str]:
    """The setting that tells two versions of a user's code apart."""
    return {"code": code} if (code := _code(name)) else {}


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
    if recorded_code and recorded_code != _code(name):
        raise UserError(f"{name} has changed since the stage that named it; run that stage again")
    with suppress(OSError):
        if key in _allowed or (cache_dir("plugins") / key).exists():
            return
    raise UserError(
        f"the record names the plug-in {name}, and would run its code; "
        f"read that code, and if you trust it give --plugin {quote(name)} once"
    )


def _consent_key(name: str) -> str | None:
    if Path(name).is_dir():  # sentence-transformers 5 runs the code in an embedder's folder
        files = sorted(Path(name).rglob("*.py"))
        return digest(list(map(digest_file, files))) if files else None
    source, _, attribute = name.rpartition(":")
    # A file may move. A module's name counts, since importing it runs its packages too.
    return (code := _code(name)) and digest(code, attribute, "" if source.endswith(".py") else source)


def _code(name: str) -> str | None:
    source = name.rpartition(":")[0]
    if source.endswith(".py"):
        return digest_file(Path(source)) if Path(source).is_file() else None
    return _module_code(source) if source else None


@cache  # as Python's own import is
def _module_code(module: str) -> str | None:
    """Found step by step, since `find_spec` would import the packages on the way."""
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


@cache
def _run(source: str, code: str | None) -> dict[str, Any]:
    return runpy.run_path(source)
