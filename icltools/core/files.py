"""Where the cache lives, and writes that appear whole or not at all."""

import atexit
import os
import shutil
import tempfile
import tomllib
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from icltools.core.errors import UserError

DAMAGED = (OSError, ValueError, KeyError, EOFError, NotImplementedError, RuntimeError, zipfile.BadZipFile)
"""What loading a missing, cut or overwritten archive raises."""


def cache_dir(*parts: str) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "icl"
    folder = Path(os.environ.get("ICL_CACHE") or default).joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Write under a private name and rename, so that readers and other writers never see half a file."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.filename == str(temporary):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuse a second writer of `path`. The system drops the lock when its holder dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"{path}: another process is writing it; wait for that one, or stop it") from None
    try:
        yield
    finally:
        lock.release()


def scratch(name: str = "") -> Path:
    """A path in a folder that goes when the process ends."""
    folder = Path(tempfile.mkdtemp(prefix="icl-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder / name


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: byte {error.start} is not UTF-8; save the file as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}: not valid TOML: {error}") from None


@cache
def installed_version() -> str:
    """Of the whole package, or else of the light one."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("icltools")
    except PackageNotFoundError:
        return version("icltools-guard")
