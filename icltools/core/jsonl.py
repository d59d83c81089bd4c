"""Reading and writing JSON Lines, from files or from memory."""

import codecs
import gzip
import select
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from io import BufferedIOBase
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import orjson

from icltools.core import older
from icltools.core.errors import UserError
from icltools.core.files import atomic, scratch
from icltools.core.hashing import dumps

Record = dict[str, Any]

MAX_LINE_BYTES = 16 * 2**20
MAX_DEPTH = 64
STDIN, COPY_OF_STDIN = Path("-"), "copy-of-stdin"
GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)


class Located(dict[str, Any]):
    """A record that knows its file and line."""

    __slots__ = ("where",)
    where: str


def locate(record: Record, where: str) -> Located:
    found = Located(record)
    found.where = where
    return found


def place_of(record: Mapping[str, Any]) -> str:
    parts = [record.where] if isinstance(record, Located) else []
    if "id" in record:
        parts.append(f"record {record['id']}")
    return ": ".join(parts) or "a record"


def name_of(path: Path) -> str:
    return "stdin" if path == STDIN or path.name == COPY_OF_STDIN else str(path)


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def open_bytes(path: Path) -> BufferedIOBase:
    if path == STDIN:
        return open(0, "rb", closefd=False)
    is_compressed = is_gzip(path) and not (path.is_file() and older.is_uncompressed(path))
    return gzip.open(path) if is_compressed else path.open("rb")


class Reader:
    """The records of some files, or of stdin."""

    def __init__(self, *paths: str | Path) -> None:
        self._paths = [Path(path) for path in paths] or [STDIN]
        self._folder = Path.cwd()
        """An application may change the current one."""
        self._lines: deque[bytes] = deque()
        self._file: BufferedIOBase | None = None
        self._tail = b""

    def __iter__(self) -> Iterator[Record]:
        for path in self._paths:
            name, number = name_of(path), 0
            try:
                for number, line in enumerate(self._split(path), 1):
                    line = line.removeprefix(codecs.BOM_UTF8)
                    if line.strip():
                        yield parse(line, f"{name}:{number}")
            except GZIP_ERRORS as error:
                raise UserError(f"{name}:{number + 1}: damaged gzip file ({error}); copy it again") from None

    def ready(self) -> bool:
        """Whether the next record can be had without waiting for a slow writer."""
        while self._file and not any(line.strip() for line in self._lines):
            if not select.select([self._file], [], [], 0.05)[0]:
                return False
            try:
                self._fill(self._file)
            except GZIP_ERRORS:
                break  # reading on meets it again, and reports it
        return True

    def _split(self, path: Path) -> Iterator[bytes]:
        has_moved = path != STDIN and Path.cwd() != self._folder
        with open_bytes(self._folder / path if has_moved else path) as self._file:
            while self._file or self._lines:
                if self._lines:
                    yield self._lines.popleft()
                elif self._file:
                    self._fill(self._file)

    def _fill(self, file: BufferedIOBase) -> None:
        chunk = file.read1(2**18)
        *lines, self._tail = (self._tail + chunk).split(b"\n")
        self._lines.extend(lines)
        if not chunk or len(self._tail) > MAX_LINE_BYTES:
            self._lines.append(self._tail)
            self._file, self._tail = None, b""


def parse(line: bytes, where: str) -> Located:
    if len(line) > MAX_LINE_BYTES:
        raise UserError(f"{where}: the line is over the limit of 16 MiB; put one record on each line")
    try:
        value = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        if error.doc.startswith(("NaN", "Infinity", "-Infinity"), error.pos):
            raise UserError(f"{where}: NaN and Infinity are not JSON; write null in their place") from None
        raise UserError(
            f"{where}: not valid JSON ({error.msg}, column {error.colno}); each line must be one whole "
            "UTF-8 object. If it is the last, the stage that wrote it was cut short; "
            "if this is a table, run `icl build-pool` on it"
        ) from None
    return as_record(value, where, shallow=line.count(b"[") + line.count(b"{") <= MAX_DEPTH)


def as_record(value: Any, where: str, *, shallow: bool = False) -> Located:
    if not isinstance(value, dict):
        raise UserError(f"{where}: expected a JSON object, found {type(value).__name__}")
    if not shallow and _too_deep(value):
        raise UserError(f"{where}: nested deeper than the limit of {MAX_DEPTH} levels; flatten it")
    return locate(value, where)


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        inside = (item for box in level for item in (box.values() if isinstance(box, dict) else box))
        if not (level := [item for item in inside if isinstance(item, dict | list)]):
            return False
    return True


@contextmanager
def atomic_records(path: Path) -> Iterator[Any]:
    """A file that appears whole, compressed if its name says so."""
    with (
        atomic(path) as file,
        gzip.GzipFile("", "wb", 6, file, 0) if is_gzip(path) else nullcontext(file) as sink,
    ):
        yield sink


def write(records: Iterable[Mapping[str, Any]], path: str | Path) -> None:
    """Writes a JSON Lines file, which replaces an older one only once it is whole."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with atomic_records(Path(path)) as file:
        file.writelines(map(dumps, records))


def write_new(records: Iterable[Mapping[str, Any]], path: Path) -> None:
    """A file that has other content is never replaced."""
    content = b"".join(map(dumps, records))
    check_free(path, content)
    with atomic_records(path) as file:
        file.write(content)


def check_free(path: Path, content: bytes) -> None:
    with suppress(FileNotFoundError), open_bytes(path) as file:
        with suppress(*GZIP_ERRORS):
            if path.is_file() and file.read() in (b"", content):
                return
        raise UserError(f"{path} exists with other content; remove it, or give another --out")


def read(*paths: str | Path) -> Iterable[Record]:
    """The records of some JSON Lines files, or of stdin if none is named."""
    return Reader(*paths)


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


Line = TypeVar("Line", bound=Mapping[str, Any])


class Stopped(UserError):
    """An earlier stage failed. `line` is what it said, for the next stage."""

    line: Mapping[str, Any]


def stop_line(stage: str, message: str) -> Record:
    return {"error": {"stage": stage, "message": message, "stopped": True}}


def is_stop(line: Mapping[str, Any]) -> bool:
    return isinstance(error := line.get("error"), dict) and error.get("stopped") is True


def stop_cause(line: Mapping[str, Any]) -> str:
    return f"`icl {line['error'].get('stage')}` stopped early ({line['error'].get('message')})"


def until_a_stop(lines: Iterable[Line], remedy: str = "mend that, and run it again") -> Iterator[Line]:
    for line in lines:
        if is_stop(line):
            error = Stopped(f"{place_of(line)}: {stop_cause(line)}; {remedy}")
            error.line = line
            raise error
        yield line
