"""Recipes, retrievers and defences by name. Built-ins load the way that users' own do."""

import importlib
import runpy
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from icltools.errors import UserError, choose, first_line
from icltools.hashing import digest_file


def load(kind: str, name: str, built_in: Mapping[str, str]) -> Any:
    """The object behind a built-in name, `file.py:name` or `package.module:name`."""
    target = name if ":" in name else choose(kind, name, built_in)
    source, _, attribute = target.rpartition(":")
    try:
        members = _run(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except (ImportError, OSError, SyntaxError) as error:
        raise UserError(f"cannot load the {kind} {name}: {first_line(error)}") from error
    if attribute not in members:
        raise UserError(f"cannot load the {kind} {name}: {source} defines no {attribute!r}")
    return members[attribute]


def identity(name: str) -> dict[str, str]:
    """The setting that tells two versions of a user's file apart."""
    source = name.rpartition(":")[0]
    return {"code": digest_file(Path(source))} if source.endswith(".py") and Path(source).is_file() else {}


@cache
def _run(source: str) -> dict[str, Any]:
    return runpy.run_path(source)
