"""With no column named, any first line passes for a header. The rows below it show whether it is one."""

import shlex
from collections.abc import Mapping, Sequence
from statistics import median

from icltools.basics.errors import UserError
from icltools.ingest.fields import as_text, plain
from icltools.ingest.table import TableRow

LONGEST_NAME = 20
"""In characters, for the name of a column of texts."""
NAMES = "If that line is right, name the columns with --column text=NAME --column label=NAME"


def check_header(rows: Sequence[TableRow], columns: Mapping[str, str]) -> None:
    """`columns` has the column that was taken for the `text`, and that for the `label`."""
    names = [name for name, _ in rows[0].cells] if rows else []
    text, label = columns["text"], columns["label"]
    if not {text, label} <= set(names) or not rows[0].is_under_a_header or len(rows) < 2:
        return
    texts, labels = ([as_text(name, dict(row.cells).get(name)) for row in rows] for name in (text, label))
    path, _, place = rows[0].where.rpartition(":")
    line = place.removeprefix(" row ")
    usual_length = median(map(len, texts))
    is_name = len(texts[0]) <= min(LONGEST_NAME, usual_length / 2) and not texts[0].endswith((".", "!", "?"))
    if is_name and plain(labels[0]) not in map(plain, labels[1:]):
        raise UserError(
            f"{rows[0].where}: this looks like the header, and {text[:40]!r} above it like a title; "
            f"give --skip-rows {int(line) - 1}. {NAMES}"
        )
    is_text = len(text) > max(LONGEST_NAME, usual_length / 2) and text.count(" ") > 3
    if is_text or plain(label) in map(plain, labels):
        order = ",".join({text: "text", label: "label"}.get(name, "-") for name in names)
        raise UserError(
            f"{path}: its first line looks like a row, and not like a header; "
            f"give --columns={shlex.quote(order)}. {NAMES}"
        )
