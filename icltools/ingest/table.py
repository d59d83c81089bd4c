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


@dataclass(frozen=True)
class Layout:
    format: str | None = None
    encoding: str = "utf-8-sig"
    columns: Sequence[str] = ()
    """Names for the columns of a file that has no header."""
    quotes: str | None = None
    skip_rows: int = 0
    sheet: str | None = None
    warns: bool = True
    """False for a first look at a table that will be read again."""
