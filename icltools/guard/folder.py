"""A guard's folder, and how it is read. It is plain data: nothing in it can name code to run."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from icltools.basics import older
from icltools.basics.errors import UserError, first_line
from icltools.basics.hashing import has_hash
from icltools.defenses import DEFENSES
from icltools.guard.stack import Layer, Stack
from icltools.parts.catalog import Catalog
from icltools.parts.declared import declared
from icltools.records.jsonl import Record
from icltools.retrieval import METHODS
from icltools.tasks.json_replies import compiled

VERSION = 2
DEPLOYED = "guard"
"""Where `icl harden` puts the guard, inside the folder that also has its evidence."""
MANIFEST, POOL, WORDPIECES = "guard.json", "pool.jsonl", "wordpieces.json"


@dataclass(frozen=True)
class Manifest:
    version: int
    stack: Stack
    files: dict[str, str]
    """The hash of each other file, by its name."""
    libraries: list[str]
    """The heavy ones that it needs."""


@dataclass(frozen=True)
class StoredGuard:
    path: Path
    stack: Stack
    """With the paths of its files in place of their names."""
    pool: list[Record]
    libraries: list[str]


def read_guard(path: Path) -> StoredGuard:
    """`path` is the guard's own folder, or the one that `icl harden` wrote around it."""
    if not (path / MANIFEST).is_file() and (path / DEPLOYED / MANIFEST).is_file():
        path = path / DEPLOYED
    if not (path / MANIFEST).is_file():
        raise UserError(
            f"{path} holds no guard, since it has no {MANIFEST}; "
            "`icl harden` writes one only if it finds a defence that helps"
        )
    try:
        content = older.upgraded_guard(
            msgspec.json.decode((path / MANIFEST).read_bytes(), type=dict[str, Any])
        )
        version = msgspec.convert(content.get("version"), int)
        if version <= VERSION:
            manifest = msgspec.convert(content, Manifest)
            if msgspec.json.decode(msgspec.json.encode(asdict(manifest))) != content:
                raise UserError(f"{MANIFEST} lacks a setting, or has one that is unknown")
            return _checked(path, manifest)
    except (msgspec.MsgspecError, UnicodeError, UserError) as error:
        raise damaged(path, error) from None
    raise UserError(
        f"the guard {path} has format version {version}, and this icl reads {VERSION}; upgrade icl"
    )


def damaged(path: Path, cause: Exception) -> UserError:
    return UserError(f"the guard {path} is damaged ({first_line(cause)}); copy it anew, or run `icl harden`")


def _checked(path: Path, manifest: Manifest) -> StoredGuard:
    def file(name: Any) -> Path:
        if not isinstance(name, str) or name not in manifest.files or Path(name).name != name:
            raise UserError(f"{MANIFEST} does not list the file {name}")
        if not (path / name).is_file():
            raise UserError(f"{name} is missing")
        if not has_hash(path / name, manifest.files[name]):
            raise UserError(f"{name} has changed")
        return (path / name).absolute()

    def with_paths(layer: Layer) -> Layer:
        known = declared(_built_in(DEFENSES, layer.method).options)
        names = [name for name in layer.options if name in known and known[name].option.file]
        return replace(layer, options=layer.options | {name: file(layer.options[name]) for name in names})

    for name in manifest.files:
        file(name)
    stack, pool = manifest.stack, []
    if stack.exchange.reply:
        compiled(stack.exchange.reply)
    if stack.prompting:
        _built_in(METHODS, stack.prompting.method)
        if not stack.task:
            raise UserError("it has a prompt and no task")
        if stack.prompting.has_demos:
            pool = msgspec.json.Decoder(Record).decode_lines(file(POOL).read_bytes())
    stack = replace(stack, defenses=tuple(map(with_paths, stack.defenses)))
    return StoredGuard(path, stack, pool, manifest.libraries)


def _built_in(catalog: Catalog, name: Any) -> Any:
    if not isinstance(name, str) or name not in catalog:
        raise UserError(f"it names the {catalog.kind} {name}, which this icl does not have")
    return catalog.named(name)
