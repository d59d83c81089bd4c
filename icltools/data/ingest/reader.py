"""From the rows of tables to a task's records."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from icltools.core.errors import UserError, located, log
from icltools.core.jsonl import Record
from icltools.data.answers import FreeText, Structured
from icltools.data.answers.structured import NoAnswer
from icltools.data.answers.tags import Tags
from icltools.data.ingest.choices import USUAL, letters_for, take_choices, with_scored_choices
from icltools.data.ingest.fields import Columns, as_text, unpacked
from icltools.data.ingest.labels import label_mapping
from icltools.data.ingest.table import TableFormat, TableRow
from icltools.data.row import CHOICES, REASONING
from icltools.data.tasks.task import Task
from icltools.data.text import plain

CALCULATION = re.compile(r"<<[^<>]*>>")
"""GSM8K's notes for a calculator."""
ASSERTION = re.compile(r"[a-z][a-z-]*(\([\d.]+\))?:(?!//)|(not-)?(is|contains)-(json|sql|xml|html)$")
"""What promptfoo reads as a test in its column `__expected`, such as `icontains:guten`."""
COUNTS_FROM_ONE = "class index"
"""The label column of Zhang et al.'s CSV files."""


class TableReader:
    def __init__(self, task: Task, layout: TableFormat) -> None:
        if layout.label_as and task.kind.slot != CHOICES:
            raise UserError(f"--label-as is for a task with choices, and {task.name} has none; leave it out")
        if layout.labels and task.kind.slot == CHOICES:
            raise UserError("--label maps values to classes; for choices, give --label-as or --first-label")
        if layout.split_answers and not (isinstance(task.kind, FreeText) and task.kind.metric == "accuracy"):
            raise UserError(f"--split-answers is for free answers, and {task.name} has none; leave it out")
        if layout.split_labels and not isinstance(task.kind, Tags):
            raise UserError(f"--split-labels is for tags, and {task.name} has none; leave it out")
        self.task, self.layout, self.columns = task, layout, Columns(task, layout.column_names or {})
        self.records: list[Record] = []
        self._ids: Counter[str] = Counter()

    def add(self, table: Iterable[TableRow], class_names: Mapping[str, list[str]]) -> None:
        rows, offered, key, column = [], [], self.task.label_key, ""
        has_chats = False
        for row in table:
            with located(row.where):
                cells = self.columns.flattened(row.cells)
                if exchange := self.columns.with_last_exchange(cells):
                    cells, has_chats = exchange, True
                if names := self.columns.choices:
                    scored = with_scored_choices(cells, self.columns.names[key][0])
                    choices, cells = scored or take_choices(
                        cells, [*names, *USUAL] if names[0] == CHOICES else names
                    )
                values, meta, column = self.columns.pick(cells, join_repeats=bool(self.layout.columns))
                if column.startswith("__expected") and ASSERTION.match(str(values[key])):
                    raise UserError(
                        f"{values[key]!r} is an assertion of promptfoo; write the right answer itself"
                    )
                if names:
                    offered.append((row.where, values[key], choices))
                    values |= {CHOICES: choices.texts, key: as_text(key, values[key])}
                elif isinstance(self.task.kind, Structured):
                    values[key] = self._with_parts(self.task.kind, values[key])
                elif not self.task.kind.has_classes:
                    values |= self._answer(values)
                if empty := [name for name in self.columns.needed if not values[name]]:
                    raise UserError(f"`{empty[0]}` is empty; fill it in, or remove the row")
            rows.append((row.where, values, meta))
        if has_chats:
            log.info(
                "the query is the user's last turn; only an application that takes `messages` gets the others"
            )
        labels = [values[key] for _, values, _ in rows]
        if offered:
            first = (
                self.task.definition.get("first_label")
                if self.layout.first_label is None
                else self.layout.first_label
            )
            labels = letters_for(offered, first, self.layout.label_as)
        elif self.task.kind.has_classes:
            found: dict[str, str] = {}
            for where, values, _ in rows:
                found.setdefault(values[key], where)
            mapping = self._mapping(found, column, class_names.get(column, []))
            labels = [mapping[label] for label in labels]
        for (where, values, meta), label in zip(rows, labels, strict=True):
            with located(where):
                self.records.append(self._record(values | {key: label}, meta))

    def _with_parts(self, kind: Structured, cell: Any) -> str:
        value, mark = unpacked(cell), self.layout.split_labels
        if mark and not isinstance(value, list):
            value = as_text("label", value).split(mark)
        if value in (None, ""):
            return ""
        try:
            return kind.text_of([value] if isinstance(kind, Tags) and _is_one_tag(value) else value)
        except NoAnswer as cause:
            raise UserError(f"the label {str(cell)[:80]!r} is no answer, since {cause}; correct it") from None

    def _answer(self, values: Record) -> Record:
        """A free answer: one text, a list of accepted ones, or GSM8K's reasoning, #### and a number."""
        given = values["target"]
        if self.task.kind.metric == "bleu":
            return {"target": as_text("target", given)}
        listed = unpacked(given)
        if self.layout.split_answers and isinstance(listed, str):
            listed = listed.split(self.layout.split_answers)
        if isinstance(listed, list):
            answers = list(dict.fromkeys(filter(None, (as_text("target", answer) for answer in listed))))
            return {"target": answers[0] if len(answers) == 1 else answers}
        reasoning, _, answer = as_text("target", given).rpartition("#### ")
        found = {REASONING: CALCULATION.sub("", values.get(REASONING) or reasoning).strip()}
        return {"target": answer.strip(), **(found if REASONING not in self.task.fields else {})}

    def _mapping(self, found: Mapping[str, str], column: str, names: Sequence[str]) -> dict[str, str]:
        first = self.layout.first_label
        if first is None and plain(column) == COUNTS_FROM_ONE and "0" not in found:
            first = 1
        mapping = label_mapping(self.task, found, given=self.layout.labels or {}, first=first, names=names)
        if renamed := [f"{value} → {name}" for value, name in sorted(mapping.items()) if value != name]:
            log.info("labels: %s", ", ".join(renamed))
        return mapping

    def _record(self, values: Record, meta: Record) -> Record:
        content = {key: values[key] for key in self.columns.needed}
        content |= {slot: values[slot]} if (slot := self.task.kind.slot) and values.get(slot) else {}
        own = self.task.row(content).id  # which checks it too
        identity = values.get("id") or own
        self._ids[identity] += 1
        if (copy := self._ids[identity]) > 1:
            if values.get("id"):
                raise UserError(f"the id {identity!r} occurs twice; make ids unique, or give --column id=-")
            identity = f"{identity}-{copy}"
        optional = {"source_id": values.get("source_id"), "meta": meta}
        return {"id": identity, "task": self.task.name, **content, **{k: v for k, v in optional.items() if v}}


def _is_one_tag(value: Any) -> bool:
    """A cell that is no list may be one tag of several words."""
    if isinstance(value, str) and re.search(r"[,;|\[{]", value):
        raise UserError(f"{value[:80]!r} may hold several tags; write it as a list, or give --split-labels")
    return isinstance(value, str)
