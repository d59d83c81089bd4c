"""Chooses the reader for a user's file, and decodes its text."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from icltools.core.errors import UserError, choose
from icltools.core.jsonl import GZIP_ERRORS, MAX_LINE_BYTES, STDIN, is_gzip, name_of, open_bytes
from icltools.data.ingest.json_table import read_json
from icltools.data.ingest.labels import FASTTEXT
from icltools.data.ingest.table import TableFormat, TableRow
from icltools.data.ingest.text_table import delimited_rows, labelled_lines
from icltools.data.ingest.workbook import read_workbook

FORMATS = {"csv": "csv", "tsv": "csv", "jsonl": "json", "json": "json", "ndjson": "json", "lines": "lines"}


MAX_DOCUMENT_BYTES = 256 * 2**20
"""For a compressed JSON document that stands on one line."""


def read_table(
    path: Path, layout: TableFormat, is_header: Callable[[Sequence[str]], bool], wanted: str
) -> Iterator[TableRow]:
    """`is_header` tells a header from a title above it; `wanted` says in words what it looks for."""
    name, suffix = name_of(path), Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    if (layout.format or suffix) in ("xls", "ods", "numbers"):
        raise UserError(f"{name}: icl does not read this kind of spreadsheet; save it as .xlsx or .csv")
    if (layout.format or suffix) in ("xlsx", "xlsm"):
        return read_workbook(path, layout, is_header, wanted)
    if layout.sheet:
        raise UserError(f"--sheet is for .xlsx files, and {name} is none; leave it out")
    text = _decode(path, layout.encoding)
    # Skipped lines become blank ones, so that the others keep their numbers.
    text = re.sub(r"[^\r\n]*(\r\n?|\n)", "\n", text, count=layout.skip_rows) if layout.skip_rows else text
    by_name = FORMATS.get(suffix) or (
        "json" if re.match(r'\s*((\[\s*)?\{\s*"|\[\s*\[\s*["\d])', text) else "csv"
    )
    if text.startswith(FASTTEXT):
        by_name = "lines"
    kind = choose("format", layout.format, FORMATS) if layout.format else by_name
    if kind == "json":
        is_a_row = (lambda names: False) if layout.is_first_look else is_header  # any names would pass
        return read_json(name, text, layout.columns, is_a_row)
    if max(map(len, text.split("\n"))) > MAX_LINE_BYTES:
        raise UserError(f"{name}: a line is over the limit of 16 MiB; put one row on each line")
    if kind == "lines":
        return labelled_lines(name, text)
    return delimited_rows(name, text, layout, is_header, wanted, tabs=(layout.format or suffix) == "tsv")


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
        hint = "pipe it through gunzip, or " if path == STDIN else ""
        raise UserError(
            f"{name_of(path)}:{line}: not valid {error.encoding}; {hint}name the file's encoding with "
            "--encoding (latin-1, cp1252, utf-16, ...)"
        ) from None
    except LookupError:
        raise UserError(f"--encoding {encoding} is unknown; try latin-1, cp1252 or utf-16") from None
    except GZIP_ERRORS as error:
        raise UserError(f"{name_of(path)}: damaged gzip file ({error}); copy it again") from None
