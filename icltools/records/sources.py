"""What a command takes as a file, its function also takes in memory."""

from collections.abc import Iterable, Mapping
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import orjson

from icltools.basics.errors import UserError
from icltools.basics.files import scratch
from icltools.basics.hashing import dumps
from icltools.records.jsonl import Reader, Record, write

Records = Iterable[Mapping[str, Any]]
"""The functions also take the path of a JSON Lines file, or a DataFrame."""


def records_in(source: Any) -> Records:
    if isinstance(source, str | PathLike):
        return Reader(Path(source))
    if hasattr(source, "notna"):  # a DataFrame has a cell for every key that any record has
        return [{k: v for k, v in row.items() if v is not None} for row in rows_in(source)]
    if isinstance(source, Mapping):
        raise UserError("expected several records, and got one dictionary; put it in a list")
    return source


def rows_in(table: Any) -> list[Record]:
    """The rows of a DataFrame, a `datasets.Dataset` or a list, with JSON's types alone."""
    if hasattr(table, "notna"):
        table = table.astype(object).where(table.notna(), None).to_dict("records")
    rows = list(table)
    if not all(isinstance(row, dict) for row in rows):
        raise UserError("expected a path, a DataFrame, a datasets.Dataset or a list of dictionaries")
    return orjson.loads(orjson.dumps(rows, str, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS))


def as_file(source: Any) -> Path:
    """A path that can be read twice. A dictionary becomes JSON, a list lines, and a pipe is copied."""
    if isinstance(source, str | PathLike):
        path = Path(source)
        return _copy(path, path.stat().st_ino) if path.is_fifo() else path
    if isinstance(source, Mapping):
        (path := scratch("table.json")).write_bytes(dumps(source))
        return path
    lines = list(source) if isinstance(source, Iterable) else [source]
    if lines and all(isinstance(line, dict) for line in lines):
        write(lines, path := scratch("records.jsonl"))
        return path
    if not all(isinstance(line, str) for line in lines):
        raise UserError(f"expected a path, a dictionary or a list of texts, and got {type(source).__name__}")
    (path := scratch("lines.txt")).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


@cache
def _copy(pipe: Path, inode: int) -> Path:
    (copy := scratch(pipe.name)).write_bytes(pipe.read_bytes())
    return copy
