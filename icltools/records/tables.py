"""Reads users' tables as rows of named cells. Every cell of a text format stays text."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from icltools.errors import UserError, choose
from icltools.records.jsonl import GZIP_ERRORS, MAX_LINE_BYTES, STDIN, as_record, name_of, open_bytes, parse

FORMATS = {"csv": "csv", "tsv": "csv", "jsonl": "json", "json": "json", "ndjson": "json", "lines": "lines"}
DELIMITERS = ("\t", ",", ";")
MAX_TITLE_LINES = 20

Cells = list[tuple[str, Any]]
"""A row's column names and values. A name may repeat."""


@dataclass(frozen=True)
class TableRow:
    where: str
    cells: Cells


@dataclass(frozen=True)
class Layout:
    format: str | None = None
    encoding: str = "utf-8-sig"
    columns: Sequence[str] = ()
    """Names for the columns of a file that has no header."""
    quotes: str | None = None


def read_table(
    path: Path, layout: Layout, is_header: Callable[[Sequence[str]], bool], wanted: str
) -> Iterator[TableRow]:
    """`is_header` tells a header from a title above it; `wanted` says in words what it looks for."""
    name, text = name_of(path), _decode(path, layout.encoding)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    by_name = FORMATS.get(suffix) or ("json" if re.match(r'\s*(\[\s*)?\{\s*"', text) else "csv")
    kind = choose("format", layout.format, FORMATS) if layout.format else by_name
    if kind == "json":
        return _json(name, text)
    if max(map(len, text.split("\n"))) > MAX_LINE_BYTES:
        raise UserError(f"{name}: a line is over the limit of 16 MiB; put one row on each line")
    if kind == "lines":
        return _lines(name, text)
    return _delimited(name, text, layout, is_header, wanted, tabs=(layout.format or suffix) == "tsv")


def _decode(path: Path, encoding: str) -> str:
    try:
        with open_bytes(path) as file:
            data = file.read()
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        hint = "pipe it through gunzip, or " * (path == STDIN)
        raise UserError(
            f"{name_of(path)}:{line}: not valid {error.encoding}; {hint}name the file's encoding with "
            "--encoding (latin-1, cp1252, utf-16, ...)"
        ) from None
    except LookupError:
        raise UserError(f"--encoding {encoding} is unknown; try latin-1, cp1252 or utf-16") from None
    except GZIP_ERRORS as error:
        raise UserError(f"{name_of(path)}: damaged gzip file ({error}); copy it again") from None


def _json(name: str, text: str) -> Iterator[TableRow]:
    if text.lstrip().startswith("["):
        try:
            items = orjson.loads(text)
        except orjson.JSONDecodeError as error:
            raise UserError(f"{name}:{error.lineno}: not a valid JSON array ({error.msg})") from None
        records = (as_record(item, f"{name}: item {n}") for n, item in enumerate(items, 1))
    else:
        lines = enumerate(text.split("\n"), 1)
        records = (parse(line.encode(), f"{name}:{n}") for n, line in lines if line.strip())
    return (TableRow(record.where, list(record.items())) for record in records)


def _lines(name: str, text: str) -> Iterator[TableRow]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if parts := line.split(maxsplit=1):
            yield TableRow(f"{name}:{number}", [("label", parts[0]), ("text", "".join(parts[1:]))])


def _delimited(
    name: str, text: str, layout: Layout, is_header: Callable[[Sequence[str]], bool], wanted: str, tabs: bool
) -> Iterator[TableRow]:
    csv.field_size_limit(MAX_LINE_BYTES)
    lines = list(io.StringIO(text, newline=""))
    start, delimiter, header = _find_header(name, lines, layout.columns, is_header, wanted, tabs)
    quoted = _is_quoted(name, "".join(lines[start:]), delimiter, layout.quotes)
    reader = csv.reader(
        lines[start:],
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=quoted,
    )
    number = start + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                if len(cells) < len(header) or "".join(cells[len(header) :]).strip():
                    raise UserError(
                        f"{name}:{number}: {len(cells)} cells where there are {len(header)} columns; "
                        f"put quotes around a text that contains {delimiter!r}"
                    )
                yield TableRow(f"{name}:{number}", list(zip(header, cells, strict=False)))
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{name}:{number}: {error}; if its quotes are plain text, give --quotes literal"
        ) from None


def _find_header(
    name: str,
    lines: list[str],
    columns: Sequence[str],
    is_header: Callable[[Sequence[str]], bool],
    wanted: str,
    tabs: bool,
) -> tuple[int, str, Sequence[str]]:
    """The first line of data, the delimiter and the columns' names."""
    top = [(n, line) for n, line in enumerate(lines[:MAX_TITLE_LINES]) if line.strip()]
    splits = [
        (n, d, next(csv.reader([line], delimiter=d, skipinitialspace=True)))
        for n, line in top
        for d in DELIMITERS
    ]
    if columns:
        fits = {
            d: sum(len(cells) == len(columns) for _, each, cells in splits if each == d) for d in DELIMITERS
        }
        if top and not any(fits.values()):
            raise UserError(
                f"{name}: no row has the {len(columns)} cells of --columns; name every column (- skips one)"
            )
        return 0, "\t" if tabs and fits["\t"] else max(fits, key=fits.__getitem__), columns
    for number, delimiter, cells in splits:
        if is_header(cells):
            while not cells[-1].strip():
                cells.pop()
            return number + 1, delimiter, [cell.strip() for cell in cells]
    if not top:
        raise UserError(f"{name}: the file is empty")
    raise UserError(
        f"{name}: found no header with {wanted}; the file starts {top[0][1].strip()[:80]!r}. For other names "
        "give --column FIELD=NAME; for a file with no header, --columns (such as label,text); for lines of a "
        "label, a space and a text, --format lines"
    )


def _is_quoted(name: str, body: str, delimiter: str, given: str | None) -> bool:
    """Quotes in a CSV file delimit cells. In a TSV file they may, or, as in GLUE's, they may be text."""
    if given:
        return choose("--quotes", given, {"csv": True, "literal": False})
    if delimiter != "\t" or '"' not in body:
        return delimiter != "\t"
    cell = r'(?<![^\t\r\n])"((?:[^"]|"")*+)"(?![^\t\r\n])'
    if '"' in (rest := re.sub(cell, "", body)):
        return False  # no program that quotes cells writes a bare quote
    inside = re.findall(cell, body)
    if any('""' in each for each in inside) or not re.search(r"[^\d\s.-]", rest):
        return True  # it doubles quotes, or it quotes every text
    raise UserError(
        f'{name}: the quotes around "{inside[0][:40]}" may be text or may mark a cell; '
        "give --quotes literal or --quotes csv"
    )
