"""What every reader of a table gives, and what it is told about the file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from icltools.core.declared import Option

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
class TableFormat:
    column_names: Annotated[
        Mapping[str, str] | None,
        Option(
            "FIELD=NAME: the column of a field such as `text`, or of `label`. A+B joins two.", flag="--column"
        ),
    ] = None
    labels: Annotated[
        Mapping[str, str] | None, Option("VALUE=CLASS: what a label means.", flag="--label")
    ] = None
    format: Annotated[
        str | None,
        Option("csv, tsv, jsonl, json, xlsx, parquet, lines (label, space, text), or texts (one a line)."),
    ] = None
    encoding: Annotated[str, Option("The table's text encoding.")] = "utf-8"
    quotes: Annotated[str | None, Option("csv if quotes mark cells, literal if they are text.")] = None
    columns: Annotated[
        Sequence[str], Option("Names for a file with no header, as in label,text.", commas=True)
    ] = ()
    first_label: Annotated[int | None, Option("The number of the first class or choice.")] = None
    label_as: Annotated[
        Literal["index", "letter", "text"] | None,
        Option("index, letter or text: how a label names its choice."),
    ] = None
    split_answers: Annotated[
        str | None, Option("The mark between several accepted answers in one cell, such as ;")
    ] = None
    split_labels: Annotated[
        str | None, Option("The mark between the tags in one cell, such as a comma. A cell may have none.")
    ] = None
    compare: Annotated[
        Sequence[str], Option("For JSON or a tool call: a part that counts, as a JMESPath. Repeatable.")
    ] = ()
    judge: Annotated[
        str | Any, Option("FILE.py:NAME: your function of a label and an answer, which says if it is right.")
    ] = None
    skip_rows: Annotated[int, Option("Pass over this many lines at the top of each file.", ge=0)] = 0
    sheet: Annotated[str | None, Option("The sheet of an .xlsx file, if several hold a table.")] = None
    is_first_look: bool = False
    """Whether it is read to find its columns, and will be read again."""
