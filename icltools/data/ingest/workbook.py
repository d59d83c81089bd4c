"""Excel workbooks, through the `xlsx` extra."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from icltools.core.errors import UserError, choose, first_line, missing_extra
from icltools.core.files import DAMAGED
from icltools.core.jsonl import name_of, open_bytes
from icltools.data.ingest.table import MAX_TITLE_LINES, TableFormat, TableRow

Sheet = list[tuple[int, list[str]]]
"""The rows that are not blank, with their numbers."""


def read_workbook(
    path: Path, layout: TableFormat, is_header: Callable[[Sequence[str]], bool], wanted: str
) -> Iterator[TableRow]:
    name, sheets = name_of(path), _sheets(path, layout.skip_rows)
    if layout.sheet:
        sheets = {layout.sheet: choose("sheet", layout.sheet, sheets)}
    tables = {}
    for title, rows in sheets.items():
        headers = [i for i, (_, cells) in enumerate(rows[:MAX_TITLE_LINES]) if is_header(cells)]
        if layout.columns and rows:
            tables[title] = layout.columns, rows
        elif headers:
            tables[title] = rows[headers[0]][1], rows[headers[0] + 1 :]
    if not tables:
        raise UserError(
            f"{name}: no sheet has a header with {wanted}. For other names give --column FIELD=NAME, or "
            "[columns] in a task file; for a sheet with no header, --columns (such as label,text)"
        )
    if len(tables) > 1:
        raise UserError(f"{name}: the sheets {', '.join(tables)} each hold a table; choose one with --sheet")
    ((header, rows),) = tables.values()
    for number, cells in rows:
        if layout.columns and any(cells[len(header) :]):
            raise UserError(f"{name}: row {number} has more cells than --columns names; - skips one")
        yield TableRow(
            f"{name}: row {number}",
            list(zip(header, [*cells, *[""] * len(header)], strict=False)),
            not layout.columns,
        )


def _sheets(path: Path, skipped: int) -> dict[str, Sheet]:
    if not find_spec("openpyxl"):
        raise missing_extra(f"reading {name_of(path)}", "xlsx")
    from openpyxl import load_workbook

    with open_bytes(path) as file:
        data = io.BytesIO(file.read())
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles, which do not matter here
            book = load_workbook(data, data_only=True)
    except (*DAMAGED, SyntaxError) as error:
        raise UserError(
            f"{name_of(path)}: not a whole .xlsx file ({first_line(error)}); save it again"
        ) from None
    return {
        sheet.title: [
            (number, cells)
            for number, row in enumerate(sheet.iter_rows(values_only=True), 1)
            if number > skipped and any(cells := [_text(value) for value in row])
        ]
        for sheet in book.worksheets
    }


def _text(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value).strip()
