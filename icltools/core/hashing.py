"""Names and randomness that depend on content alone, never on a path, a position or a process."""

import hashlib
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import orjson

from icltools.core.errors import NOT_UTF8, UserError

DIGITS = 16
DEFAULT_SEED = 1


def dumps(value: Any, option: int = 0) -> bytes:
    try:
        return orjson.dumps(value, option=option | orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError as error:
        cause = NOT_UTF8 if "UTF-8" in str(error) else f"a record or an option has no form in JSON ({error})"
        raise UserError(cause) from None


def digest(*parts: Any) -> str:
    return digest_all(parts)


def digest_all(parts: Iterable[Any]) -> str:
    state = hashlib.sha256()
    for part in parts:
        state.update(dumps(part, orjson.OPT_SORT_KEYS))
    return state.hexdigest()[:DIGITS]


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGITS]


def digest_lines(content: bytes) -> str:
    """As `digest_file` of the content with plain line ends, since git may check a file out with others."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:DIGITS]


def has_hash(path: Path, content: str) -> bool:
    return content in (digest_file(path), digest_lines(path.read_bytes()))


def seeded(seed: int, stage: str, *identity: Any) -> random.Random:
    return random.Random(digest(seed, stage, *identity))
