"""A task made from a table alone: which column is the text, which the label, and what the classes are."""

import shlex
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from statistics import median
from typing import Any

import regex

from icltools.core.containers import grouped, without
from icltools.core.errors import UserError, located, log
from icltools.data.answers.json_values import JsonValues
from icltools.data.answers.structured import as_word, is_nested
from icltools.data.answers.tags import Tags, could_be_tags
from icltools.data.ingest.chats import conversation_in, last_exchange
from icltools.data.ingest.fields import as_text, unpacked
from icltools.data.ingest.labels import FASTTEXT, whole_number
from icltools.data.ingest.table import TableFormat, TableRow
from icltools.data.tasks.template import MAX_NEW_TOKENS
from icltools.data.text import plain

Column = list[str]
INFERRED = "data"
"""The name of a task that is made from a table."""
FEW_ROWS = 2
LONGEST_LABEL = 5
"""In words."""
OF_ANSWERS = (*Tags.columns, *JsonValues.columns)
"""The usual names of a column whose answers are no classes."""
CHARACTERS_A_TOKEN = 2


def looks_like_header(named: Mapping[str, str], fewest: int, cells: Sequence[str]) -> bool:
    """Whether a line has the named columns. With none named, a title has one cell and a header has more."""
    names = {plain(cell) for cell in cells if cell.strip()}
    wanted = {plain(part) for column in named.values() for part in column.split("+")} - {"-"}
    return len(names) >= fewest and wanted <= names


def _with_plain_conversation(row: TableRow) -> TableRow:
    """A conversation as the text of its user's last turn, and the reply to that as the `label`."""
    for name, value in row.cells:
        if turns := conversation_in(unpacked(value)):
            with located(row.where):
                question, answer = last_exchange(turns)
            others = [cell for cell in row.cells if cell[0] != name]
            is_labelled = answer is None or "label" in (plain(other) for other, _ in others)
            return TableRow(
                row.where, [*others, (name, question), *([] if is_labelled else [("label", answer)])]
            )
    return row


def columns_for(rows: Sequence[TableRow], layout: TableFormat, has_labels: bool = True) -> dict[str, str]:
    """The column of each field, and of the label."""
    named, plain_rows = layout.column_names or {}, list(map(_with_plain_conversation, rows))
    columns, nested = _columns(plain_rows), _nested_columns(plain_rows)
    label = {"label": named.get("label") or _label_column(columns, nested, layout)} if has_labels else {}
    fields = {field: column for field, column in named.items() if field not in ("label", "id")}
    if not fields:
        chats = [name for name, value in rows[0].cells if conversation_in(unpacked(value))]
        texts = without(columns, *nested)
        fields = {"text": chats[0] if chats else _only("text", texts, {**named, **label}, _could_be_texts)}
    present = set(map(plain, [*columns, *nested]))
    for field, name in named.items():
        is_joined = field != "label" and all(plain(part) in present for part in name.split("+"))
        if plain(name) not in present and not is_joined and (field, name) != ("id", "-"):
            raise UserError(
                f"no column {name} among {', '.join(columns | nested)}; give --column {field}=NAME"
            )
    return {**named, **fields, **label}


def _label_column(columns: Mapping[str, Column], nested: Mapping[str, Any], layout: TableFormat) -> str:
    """A column of classes comes before one of lists or objects, which may only describe its rows."""
    named, every = layout.column_names or {}, [*columns, *nested]

    def fits(column: Column) -> bool:
        mark = layout.split_labels
        return _could_be_labels(
            [part for cell in column if cell for part in cell.split(mark)] if mark else column
        )

    usual = [name for name in dict.fromkeys(every) if plain(name) in OF_ANSWERS]
    has_classes = any(fits(column) and len(set(column)) > 1 for column in columns.values())
    for names in (
        [name for name in every if plain(name) == "label"],
        usual if layout.judge or layout.compare or layout.split_labels or not has_classes else [],
        [] if has_classes else list(nested),
        [name for name in columns if not _could_be_texts(columns[name])]
        if layout.judge or layout.split_labels
        else [],
    ):
        if len(set(names)) == 1:
            return names[0]
    return _only("label", columns, named, fits)


def task_for(rows: Sequence[TableRow], layout: TableFormat, takes_any: bool = False) -> dict[str, Any]:
    """`layout` names the columns. With `takes_any`, labels that are no classes are texts."""
    chosen = layout.column_names or {}
    label = chosen["label"]
    fields = {field: column for field, column in chosen.items() if field not in ("label", "id")}
    cells = [cell for row in map(_with_plain_conversation, rows) for cell in row.cells]
    values = [unpacked(value) for name, value in cells if plain(name) == plain(label)]
    lines = [f"{_heading(column)}: {{{field}}}" for field, column in (*fields.items(), ("label", label))]
    return {
        "name": INFERRED,
        "fields": list(fields),
        **({"editable": list(fields)} if len(fields) > 1 else {}),
        **_kind_for(label, values, layout, takes_any),
        "templates": {"default": {"format": "\n".join(lines)}},
    }


def _kind_for(column: str, values: Sequence[Any], layout: TableFormat, takes_any: bool) -> dict[str, Any]:
    nested = list(filter(is_nested, values))
    if layout.judge or layout.split_labels or nested:
        are_tags = layout.split_labels or all(map(could_be_tags, nested))
        has_texts = any(isinstance(value, str) and value[:1] not in "[{" for value in values)
        answer = "any" if layout.judge else "tags" if are_tags else "any" if has_texts else "json"
        if answer == "tags":
            mark = layout.split_labels or ","
            cells = [value if is_nested(value) else as_text(column, value).split(mark) for value in values]
            tags = [as_word(tag).strip() for cell in cells for tag in cell]
            _warn_of_strays(_classes(tags), tags)
        longest = max(len(as_word(value)) for value in values)
        return {"answer": answer, "max_new_tokens": max(longest // CHARACTERS_A_TOKEN, MAX_NEW_TOKENS)}
    texts = [as_text(column, value) for value in values]
    classes = _classes(texts)
    if takes_any and not (len(classes) > 1 and _could_be_labels(texts)):
        return {"answer": "any"}
    if len(classes) < 2:
        raise UserError(
            f"the column {column} has only one class, so nothing can be told apart; add rows of another"
        )
    if not takes_any:
        _refuse_joined_labels(column, classes)
        _warn_of_strays(classes, texts)
    return {"classes": classes}


def _nested_columns(rows: Sequence[TableRow]) -> dict[str, Any]:
    """Those that mostly hold lists or objects."""
    counts = Counter(name for row in rows for name, value in row.cells if is_nested(unpacked(value)))
    return {name: None for name, count in counts.items() if count > len(rows) / 2}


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


def _refuse_joined_labels(column: str, classes: Sequence[str]) -> None:
    """A cell holds several if a part of it also stands alone or in another cell."""
    parts = {name: {plain(part) for part in regex.split("[,;|]", name) if part.strip()} for name in classes}
    uses = Counter(part for found in parts.values() for part in found)
    for name, found in parts.items():
        if len(found) > 1 and any(uses[part] > 1 for part in found):
            mark = shlex.quote(regex.findall("[,;|]", name)[0])
            raise UserError(
                f"the column {column} has {name!r}, so some rows have several labels; give --split-labels "
                f"{mark}, or if that is one class, name the classes in a --task file"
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
    text, label = columns.get("text", ""), columns["label"]
    if not {text, label} <= set(names) or not rows[0].is_under_a_header or len(rows) < 2:
        return
    texts, labels = ([as_text(name, dict(row.cells).get(name)) for row in rows] for name in (text, label))
    path, _, place = rows[0].where.rpartition(":")
    line = place.removeprefix(" row ")
    usual_length = median(map(len, texts))
    is_name = len(texts[0]) <= min(LONGEST_NAME, usual_length / 2) and not texts[0].endswith((".", "!", "?"))
    is_word = (
        labels[0] and not regex.search(r"[,;|\[{]", labels[0]) and len(set(labels)) <= len(labels) / 2 + 1
    )
    if is_name and is_word and plain(labels[0]) not in _parts_of(labels[1:]):
        raise UserError(
            f"{rows[0].where}: this looks like the header, and {text[:40]!r} above it like a title; "
            f"give --skip-rows {int(line) - 1}. {NAMES}"
        )
    is_text = len(text) > max(LONGEST_NAME, usual_length / 2) and text.count(" ") > 3
    if is_text or plain(label) in map(plain, labels) or is_nested(unpacked(label)):
        order = ",".join({text: "text", label: "label"}.get(name, "-") for name in names)
        raise UserError(
            f"{path}: its first line looks like a row, and not like a header; "
            f"give --columns={shlex.quote(order)}. {NAMES}"
        )


def _parts_of(labels: Sequence[str]) -> set[str]:
    return {plain(part) for label in set(labels) for part in regex.split("[,;|]", label)}
