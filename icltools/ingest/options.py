"""The options that say how a table is read, for every command that reads one."""

from collections.abc import Sequence
from typing import Annotated, Literal

from icltools.parts.declared import Option

Format = Annotated[str | None, Option("csv, tsv, jsonl, json, xlsx, parquet, or lines (label, space, text).")]
Encoding = Annotated[str, Option("The table's text encoding.")]
Quotes = Annotated[str | None, Option("csv if quotes mark cells, literal if they are text.")]
ColumnNames = Annotated[
    Sequence[str], Option("Names for a file with no header, as in label,text.", commas=True)
]
FirstLabel = Annotated[int | None, Option("The number of the first class or choice.")]
LabelAs = Annotated[
    Literal["index", "letter", "text"] | None, Option("index, letter or text: how a label names its choice.")
]
SplitAnswers = Annotated[
    str | None, Option("The mark between several accepted answers in one cell, such as ;")
]
SkipRows = Annotated[int, Option("Pass over this many lines at the top of each file.", ge=0)]
Sheet = Annotated[str | None, Option("The sheet of an .xlsx file, if several hold a table.")]
