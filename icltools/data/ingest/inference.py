"""A task made from a table alone: which column is the text, which the label, and what the classes are."""

import shlex
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from statistics import median
from typing import Any

import regex

from icltools.core.containers import grouped
from icltools.core.errors import UserError, located, log
from icltools.data.ingest.chats import is_conversation, last_exchange
from icltools.data.ingest.fields import as_text, plain, unpacked
from icltools.data.ingest.labels import FASTTEXT, whole_number
from icltools.data.ingest.table import TableRow

Column = list[str]
INFERRED = "data"
"""The name of a task that is made from a table."""
FEW_ROWS = 2
LONGEST_LABEL = 5
"""In words."""
ONE_LABEL = "give each row one label"


def looks_like_header(named: Mapping[str, str], cells: Sequence[str]) -> bool:
    """Whether a line has the named columns. With none named, a title has one cell and a header has more."""
    names = {plain(cell) for cell in cells if cell.strip()}
    wanted = {plain(part) for column in named.values() for part in column.split("+")} - {"-"}
    return len(names) >= 2 and wanted <= names


def with_plain_conversation(row: TableRow) -> TableRow:
    """A conversation as the `text` of its user's last turn, and the reply to that as the `label`."""
    for name, value in row.cells:
        if is_conversation(turns := unpacked(value)):
            with located(row.where):
                question, answer = last_exchange(turns)
            others = [cell for cell in row.cells if cell[0] != name]
            is_labelled = answer is None or "label" in (plain(other) for other, _ in others)
            return TableRow(
                row.where, [*others, (name, question), *([] if is_labelled else [("label", answer)])]
            )
    return row


def columns_for(rows: Sequence[TableRow], named: Mapping[str, str]) -> dict[str, str]:
    """The column of each field, and of the label. `named` has those that the user chose."""
    columns = _columns(rows)
    _refuse_lists_of_labels(rows, named.get("label"), columns)
    label = named.get("label") or _only("label", columns, named, _could_be_labels)
    fields = {field: column for field, column in named.items() if field not in ("label", "id")}
    fields = fields or {"text": _only("text", columns, {**named, "label": label}, _could_be_texts)}
    present = set(map(plain, columns))
    for field, name in named.items():
        is_joined = field != "label" and all(plain(part) in present for part in name.split("+"))
        if plain(name) not in present and not is_joined and (field, name) != ("id", "-"):
            raise UserError(f"no column {name} among {', '.join(columns)}; give --column {field}=NAME")
    return {**named, **fields, "label": label}


def task_for(rows: Sequence[TableRow], named: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
    """A task's definition, and its columns."""
    chosen = columns_for(rows, named)
    label = chosen["label"]
    fields = {field: column for field, column in chosen.items() if field not in ("label", "id")}
    values = {plain(name): column for name, column in _columns(rows).items()}[plain(label)]
    classes = _classes(values)
    if len(classes) < 2:
        raise UserError(
            f"the column {label} has only one class, so nothing can be told apart; add rows of another"
        )
    _refuse_joined_labels(label, classes)
    _warn_of_strays(classes, values)
    lines = [f"{_heading(column)}: {{{field}}}" for field, column in (*fields.items(), ("label", label))]
    task = {
        "name": INFERRED,
        "fields": list(fields),
        **({"editable": list(fields)} if len(fields) > 1 else {}),
        "classes": classes,
        "templates": {"default": {"format": "\n".join(lines)}},
    }
    return task, chosen


def _columns(rows: Sequence[TableRow]) -> dict[str, Column]:
    if not rows:
        raise UserError("the table has no rows")
    columns: dict[str, Column] = {}
    for row in {repr(row.cells): row for row in rows}.values():  # copies of a row would pass for labels
        for name, value in row.cells:
            if name.strip() and not isinstance(value, dict | list):
                columns.setdefault(name, []).append(as_text(name, value))
    return columns


def _only(
    field: str, columns: Mapping[str, Column], taken: Mapping[str, str], fits: Callable[[Column], bool]
) -> str:
    """The column that is named like the field, else the only one that can be it."""
    free = [name for name in columns if plain(name) not in map(plain, taken.values())]
    fitting = [name for name in free if plain(name) == field] or [
        name for name in free if fits(columns[name])
    ]
    if len(fitting) > 1:  # a column with one value throughout is a label only if no other is
        fitting = [name for name in fitting if len(set(columns[name])) > 1] or fitting
    if len(fitting) != 1:
        cause = (
            f"the {field} could be {' or '.join(fitting)}" if fitting else f"no column looks like the {field}"
        )
        raise UserError(f"{cause}; give --column {field}=NAME, with one of {', '.join(columns)}")
    return fitting[0]


def _could_be_labels(column: Column) -> bool:
    filled = [value for value in column if value]
    repeats = len(_classes(filled)) <= len(filled) / 2
    return (
        len(filled) > len(column) / 2
        and repeats
        and median(len(value.split()) for value in filled) <= LONGEST_LABEL
    )


def _could_be_texts(column: Column) -> bool:
    """Mostly different, and with words: of a script with spaces, or of one without."""
    worded = [
        value for value in column if regex.search(r"\p{L}\S* +\S*\p{L}|[^\p{ASCII}\p{Latin}]{4}", value)
    ]
    return len(set(worded)) > len(column) / 2


def _classes(values: Sequence[str]) -> list[str]:
    """Values that differ only as `Billing` and `billing` do, or `1` and `1.0`, are one class."""
    spellings = grouped(filter(None, values), lambda value: plain(_tidy(value)))
    return [max(sorted(set(map(_tidy, alike))), key=alike.count) for _, alike in sorted(spellings.items())]


def _refuse_lists_of_labels(
    rows: Sequence[TableRow], named: str | None, columns: Mapping[str, Column]
) -> None:
    if not named and any(map(_could_be_labels, columns.values())):
        return
    for name, value in rows[0].cells:
        if isinstance(value, list) and plain(name) == plain(named or name):
            raise UserError(f"the column {name} holds lists, so its rows have several labels; {ONE_LABEL}")


def _refuse_joined_labels(column: str, classes: Sequence[str]) -> None:
    """A cell holds several if it is a list, or if a part of it also stands alone or in another cell."""
    parts = {name: {plain(part) for part in regex.split("[,;|]", name) if part.strip()} for name in classes}
    uses = Counter(part for found in parts.values() for part in found)
    for name, found in parts.items():
        listed = unpacked(name)
        is_list = isinstance(listed, list) and len(listed) > 1
        if is_list or (len(found) > 1 and any(uses[part] > 1 for part in found)):
            raise UserError(
                f"the column {column} has {name!r}, so some rows have several labels; {ONE_LABEL}, "
                "or if that is one class, name the classes in a --task file"
            )


def _warn_of_strays(classes: Sequence[str], values: Sequence[str]) -> None:
    """A mistyped label would else pass for a class of its own, with no word said."""
    counts = Counter(plain(_tidy(value)) for value in values)
    common = {plain(name): name for name in classes if counts[plain(name)] > FEW_ROWS}
    for name in classes:
        if plain(name) in common:
            continue
        if near := get_close_matches(unicodedata.normalize("NFKC", plain(name)), common, 1, cutoff=0.8):
            message = "the label %r, of %d row(s), counts as a class of its own; if it means %r, correct it"
            log.warning(message, name, counts[plain(name)], common[near[0]])


def _tidy(value: str) -> str:
    value = value.removeprefix(FASTTEXT)
    number = whole_number(value)
    return value if number is None else str(number)


def _heading(column: str) -> str:
    return plain(column).capitalize().replace("{", "{{").replace("}", "}}")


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
