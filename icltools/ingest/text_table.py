"""Reads users' tables as rows of named cells. Every cell of a text format stays text."""

import csv
import io
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from icltools.errors import UserError, choose, log
from icltools.records.jsonl import GZIP_ERRORS, MAX_LINE_BYTES, STDIN, is_gzip, name_of, open_bytes

FORMATS = {"csv": "csv", "tsv": "csv", "jsonl": "json", "json": "json", "ndjson": "json", "lines": "lines"}
DELIMITERS = ("\t", ",", ";")
MAX_TITLE_LINES = 20
MAX_DOCUMENT_BYTES = 256 * 2**20
"""For a compressed JSON document that stands on one line."""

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
    skip_rows: int = 0
    sheet: str | None = None


def read_table(
    path: Path, layout: Layout, is_header: Callable[[Sequence[str]], bool], wanted: str
) -> Iterator[TableRow]:
    """`is_header` tells a header from a title above it; `wanted` says in words what it looks for."""
    name, suffix = name_of(path), Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    if (layout.format or suffix) in ("xls", "ods", "numbers"):
        raise UserError(f"{name}: icl does not read this kind of spreadsheet; save it as .xlsx or .csv")
    if (layout.format or suffix) in ("xlsx", "xlsm"):
        from icltools.ingest.workbook import read_workbook

        return read_workbook(path, layout, is_header, wanted)
    if layout.sheet:
        raise UserError(f"--sheet is for .xlsx files, and {name} is none; leave it out")
    text = _decode(path, layout.encoding)
    # Skipped lines become blank ones, so that the others keep their numbers.
    text = re.sub(r"[^\r\n]*(\r\n?|\n)", "\n", text, count=layout.skip_rows) if layout.skip_rows else text
    by_name = FORMATS.get(suffix) or (
        "json" if re.match(r'\s*((\[\s*)?\{\s*"|\[\s*\[\s*["\d])', text) else "csv"
    )
    kind = choose("format", layout.format, FORMATS) if layout.format else by_name
    if kind == "json":
        from icltools.ingest.json_table import read_json

        return read_json(name, text, layout.columns, is_header)
    if max(map(len, text.split("\n"))) > MAX_LINE_BYTES:
        raise UserError(f"{name}: a line is over the limit of 16 MiB; put one row on each line")
    if kind == "lines":
        return _lines(name, text)
    return _delimited(name, text, layout, is_header, wanted, tabs=(layout.format or suffix) == "tsv")


def _read(path: Path) -> bytearray:
    """A small compressed file can hold a line that fills the memory, so lines are measured as they come."""
    data, line_start = bytearray(), 0
    with open_bytes(path) as file:
        while chunk := file.read(2**20):
            if (last_break := chunk.rfind(b"\n")) >= 0:
                line_start = len(data) + last_break
            data += chunk
            is_document = data.startswith(b"[") or path.name.lower().endswith(".json.gz")
            limit = MAX_DOCUMENT_BYTES if is_document else MAX_LINE_BYTES
            if is_gzip(path) and len(data) - line_start > limit:
                raise UserError(
                    f"{path}: a line is over the limit of {limit // 2**20} MiB; put one row on each line"
                )
    return data


def _decode(path: Path, encoding: str) -> str:
    try:
        return _read(path).decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        if error.object.startswith(b"PK\x03\x04"):
            raise UserError(
                f"{name_of(path)}: this is a zip file; unpack it, or give --format xlsx"
            ) from None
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


def _lines(name: str, text: str) -> Iterator[TableRow]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if parts := line.split(maxsplit=1):
            yield TableRow(f"{name}:{number}", [("label", parts[0]), ("text", "".join(parts[1:]))])


def _delimited(
    name: str, text: str, layout: Layout, is_header: Callable[[Sequence[str]], bool], wanted: str, tabs: bool
) -> Iterator[TableRow]:
    csv.field_size_limit(MAX_LINE_BYTES)
    lines = list(io.StringIO(text, newline=""))
    start, delimiter, header = _find_header(name, lines, layout, is_header, wanted, tabs)
    quoted = _is_quoted(name, "".join(lines[start:]), delimiter, layout.quotes)
    reader = csv.reader(
        lines[start:],
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=quoted,
    )
    number, spanning = start + 1, []
    try:
        for cells in reader:
            if "".join(cells).strip():
                if len(cells) < len(header) or "".join(cells[len(header) :]).strip():
                    cause = _misfit(cells, header, delimiter, None if layout.columns else lines[:start])
                    raise UserError(f"{name}:{number}: {cause}")
                if start + reader.line_num > number:
                    spanning.append(number)
                yield TableRow(f"{name}:{number}", list(zip(header, cells, strict=False)))
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{name}:{number}: {error}; if its quotes are plain text, give --quotes literal"
        ) from None
    if spanning and not layout.quotes:
        log.warning(
            "%s:%d: a quoted cell runs over several lines, here and in %d row(s) in all; "
            "if the quotes are plain text, give --quotes literal, else --quotes csv",
            *(name, spanning[0], len(spanning)),
        )


def _misfit(cells: Sequence[str], header: Sequence[str], delimiter: str, top: Sequence[str] | None) -> str:
    """`top` has the lines down to the header, if the file has one."""
    cause = f"{len(cells)} cells where there are {len(header)} columns"
    if len(cells) < len(header):
        return f"{cause}; fill the row in, or remove it"
    if top and (width := top[-1].count(delimiter) + 1) >= len(cells):
        names = ",".join([*header, *[header[-1]] * (width - len(header))])
        return (
            f"the text runs on into columns that have no name; to join them to `{header[-1]}`, "
            f"add --columns {shlex.quote(names)} --skip-rows {len(top)}"
        )
    return f"{cause}; put quotes around a text that contains {delimiter!r}"


def _find_header(
    name: str,
    lines: list[str],
    layout: Layout,
    is_header: Callable[[Sequence[str]], bool],
    wanted: str,
    tabs: bool,
) -> tuple[int, str, Sequence[str]]:
    """The first line of data, the delimiter and the columns' names."""
    columns = layout.columns
    top = [(n, line) for n, line in enumerate(lines[: layout.skip_rows + MAX_TITLE_LINES]) if line.strip()]
    splits = [
        (n, d, next(csv.reader([line], delimiter=d, skipinitialspace=True)))
        for n, line in top
        for d in DELIMITERS
    ]
    if columns:
        fits = {delimiter: _fitting_rows(lines, delimiter, len(columns)) for delimiter in DELIMITERS}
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
        "give --column FIELD=NAME, or [columns] in a task file; for a file with no header, --columns (such "
        "as label,text); for lines of a label, a space and a text, --format lines"
    )


def _fitting_rows(lines: Sequence[str], delimiter: str, width: int) -> int:
    """How many of the first rows have this many cells, whether or not a quoted cell may span lines."""
    filled = list(islice((line for line in lines if line.strip()), 10 * MAX_TITLE_LINES))
    read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    by_line = [next(read([line])) for line in filled[:MAX_TITLE_LINES]]
    by_quotes = list(islice(read(filled), MAX_TITLE_LINES))
    return max([len(cells) for cells in rows].count(width) for rows in (by_line, by_quotes))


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
