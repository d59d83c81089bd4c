"""What every reader of a table gives, and what it is told about the file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

MAX_TITLE_LINES = 20


Cells = list[tuple[str, Any]]
"""A row's column names and values. A name may repeat."""


@dataclass(frozen=True)
class TableRow:
    where: str
    cells: Cells
    is_under_a_header: bool = False
    """Whether its names are from a line of the table, which may be no header after all."""


@dataclass(frozen=True)
class Layout:
    format: str | None = None
    encoding: str = "utf-8-sig"
    columns: Sequence[str] = ()
    """Names for the columns of a file that has no header."""
    quotes: str | None = None
    skip_rows: int = 0
    sheet: str | None = None
    is_first_look: bool = False
    """Whether it is read to find its columns, and will be read again."""
