"""From the rows of tables to a task's records."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from icltools.errors import UserError, located, log
from icltools.ingest.fields import Columns, plain
from icltools.ingest.labels import label_mapping
from icltools.ingest.text_table import TableRow
from icltools.records.jsonl import Record
from icltools.tasks.task import Task

COUNTS_FROM_ONE = "class index"
"""The label column of Zhang et al.'s CSV files."""


class TableReader:
    def __init__(
        self,
        task: Task,
        columns: Columns,
        labels: Mapping[str, str],
        first_label: int | None,
        join_repeats: bool,
    ) -> None:
        self.task, self.columns, self.labels = task, columns, labels
        self.first_label, self.join_repeats = first_label, join_repeats
        self.records: list[Record] = []
        self._ids: Counter[str] = Counter()

    def add(self, table: Iterable[TableRow], class_names: Mapping[str, list[str]]) -> None:
        rows, found, column = [], dict[str, str](), ""
        for row in table:
            with located(row.where):
                values, meta, column = self.columns.pick(row.cells, join_repeats=self.join_repeats)
                if empty := [key for key in self.columns.needed if not values[key]]:
                    raise UserError(f"`{empty[0]}` is empty; fill it in, or remove the row")
            rows.append((row.where, values, meta))
            found.setdefault(values[self.task.label_key], row.where)
        mapping = (
            self._mapping(found, column, class_names.get(column, [])) if self.task.kind.has_classes else {}
        )
        for where, values, meta in rows:
            if mapping:
                values["label"] = mapping[values["label"]]
            with located(where):
                self.records.append(self._record(values, meta))

    def _mapping(self, found: Mapping[str, str], column: str, names: Sequence[str]) -> dict[str, str]:
        first = self.first_label
        if first is None and plain(column) == COUNTS_FROM_ONE and "0" not in found:
            first = 1
        mapping = label_mapping(self.task, found, given=self.labels, first=first, names=names)
        if renamed := [f"{value} → {name}" for value, name in sorted(mapping.items()) if value != name]:
            log.info("labels: %s", ", ".join(renamed))
        return mapping

    def _record(self, values: Record, meta: Record) -> Record:
        content = {key: values[key] for key in self.columns.needed}
        identity = values.get("id") or self.task.row(content).id
        self._ids[identity] += 1
        if (copy := self._ids[identity]) > 1:
            if values.get("id"):
                raise UserError(f"the id {identity!r} occurs twice; make ids unique, or give --column id=-")
            identity = f"{identity}-{copy}"
        optional = {"source_id": values.get("source_id"), "meta": meta}
        return {"id": identity, "task": self.task.name, **content, **{k: v for k, v in optional.items() if v}}
