"""Chooses the reader for a user's file, and decodes its text."""

import io
import re
import shutil
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from icltools.core.errors import UserError, choose
from icltools.core.files import scratch
from icltools.core.jsonl import (
    COPY_OF_STDIN,
    GZIP_ERRORS,
    MAX_LINE_BYTES,
    STDIN,
    as_file,
    is_gzip,
    name_of,
    open_bytes,
)
from icltools.data.ingest.json_table import read_json
from icltools.data.ingest.labels import FASTTEXT
from icltools.data.ingest.table import TableFormat, TableRow
from icltools.data.ingest.text_table import delimited_rows, labelled_lines, plain_lines
from icltools.data.ingest.workbook import read_workbook

FORMATS = {
    "csv": "csv",
    "tsv": "csv",
    "jsonl": "json",
    "json": "json",
    "ndjson": "json",
    "lines": "lines",
    "texts": "texts",
}
FIRST_CHARACTERS = 2**16
MAX_DOCUMENT_BYTES = 256 * 2**20
"""For a JSON document that stands on one line."""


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
    lines = partial(_lines, rereadable(path), name, layout)
    start = "".join(islice(filter(str.strip, lines(FIRST_CHARACTERS, is_cut=True)), 3))
    by_name = FORMATS.get(suffix) or (
        "json" if re.match(r'\s*((\[\s*)?\{\s*"|\[\s*\[\s*["\d])', start) else "csv"
    )
    if start.startswith(FASTTEXT):
        by_name = "lines"
    kind = choose("format", layout.format, FORMATS) if layout.format else by_name
    if kind == "json":
        is_a_row = (lambda names: False) if layout.is_first_look else is_header  # any names would pass
        is_document = start.startswith("[") or suffix == "json" or not is_gzip(path)
        return read_json(
            name, lines(MAX_DOCUMENT_BYTES if is_document else MAX_LINE_BYTES), layout.columns, is_a_row
        )
    if kind == "lines":
        return labelled_lines(name, lines(MAX_LINE_BYTES))
    if kind == "texts":
        return plain_lines(name, lines(MAX_LINE_BYTES))
    is_tsv = (layout.format or suffix) == "tsv"
    return delimited_rows(name, partial(lines, MAX_LINE_BYTES), layout, is_header, wanted, tabs=is_tsv)


def rereadable(table: str | PathLike[str]) -> Path:
    """A copy of what comes from stdin or a pipe."""
    if Path(table) != STDIN:
        return as_file(table)
    with open_bytes(STDIN) as source, (copy := scratch(COPY_OF_STDIN)).open("wb") as file:
        shutil.copyfileobj(source, file)
    return copy


def _lines(path: Path, name: str, layout: TableFormat, limit: int, is_cut: bool = False) -> Iterator[str]:
    """Skipped lines become blank ones, so that the others keep their numbers.

    A small compressed file can hold a line that fills the memory, so one over the limit is never read whole.
    """
    try:
        with _as_text(path, layout.encoding, "strict") as file:
            for number, line in enumerate(iter(partial(file.readline, limit + 1), ""), 1):
                if len(line) > limit and not is_cut:
                    raise UserError(
                        f"{name}: a line is over the limit of {limit // 2**20} MiB; put one row on each line"
                    )
                if number <= layout.skip_rows:
                    yield "\n"
                else:
                    yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError:
        raise _not_text(path, name, layout.encoding) from None
    except LookupError:
        raise UserError(f"--encoding {layout.encoding} is unknown; try latin-1, cp1252 or utf-16") from None
    except GZIP_ERRORS as error:
        raise UserError(f"{name}: damaged gzip file ({error}); copy it again") from None


def _as_text(path: Path, encoding: str, errors: str) -> TextIO:
    return io.TextIOWrapper(cast(BinaryIO, open_bytes(path)), encoding, errors, newline="")


def _not_text(path: Path, name: str, encoding: str) -> UserError:
    if zipfile.is_zipfile(path):
        return UserError(f"{name}: this is a zip file; unpack it, or give --format xlsx")
    place = ""
    with _as_text(path, encoding, "surrogateescape") as file, suppress(UnicodeError):
        place = next((f":{n}" for n, line in enumerate(file, 1) if re.search("[\udc80-\udcff]", line)), "")
    hint = "pipe it through gunzip, or " if name == name_of(STDIN) else ""
    return UserError(
        f"{name}{place}: not valid {encoding}; {hint}name the file's encoding with "
        "--encoding (latin-1, cp1252, utf-16, ...)"
    )
