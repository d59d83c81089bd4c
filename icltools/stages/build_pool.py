"""`build-pool`: a table or a hub data set in, records out."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from icltools.errors import UserError, located, log
from icltools.hashing import digest, digest_all
from icltools.records.hub import read_hub, read_parquet
from icltools.records.jsonl import STDIN, Record
from icltools.records.setup import DEFAULT_SEED, VERSION
from icltools.records.tables import Layout, TableRow, read_table
from icltools.stages.split import stratified
from icltools.tasks.catalog import load_task
from icltools.tasks.columns import Columns, plain
from icltools.tasks.labels import label_mapping
from icltools.tasks.task import Task

COUNTS_FROM_ONE = "class index"
"""The label column of Zhang et al.'s CSV files."""


def build_pool(
    *files: str | Path,
    task: str | Path,
    hub: bool = False,
    split: str | None = None,
    sample: int | None = None,
    seed: int = DEFAULT_SEED,
    format: str | None = None,
    encoding: str = "utf-8",
    quotes: str | None = None,
    columns: Sequence[str] = (),
    column_names: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
    first_label: int | None = None,
    skip_rows: int = 0,
    sheet: str | None = None,
) -> list[Record]:
    """The rows of `files` (stdin if there are none), or of the task's data set on the hub, as records."""
    loaded = load_task(task)
    reader = _Reader(loaded, Columns(loaded, column_names or {}), labels or {}, first_label, bool(columns))
    if hub:
        if files:
            raise UserError("give files or --hub, not both")
        if "id" not in loaded.definition.get("hub", {}):
            raise UserError(f"the task {loaded.name} has no [hub] `id`; give files (in a study, DATA)")
        reader.add(*read_hub(loaded.definition["hub"], split or "train"))
    elif split:
        raise UserError("--split chooses a part of a hub data set; give --hub too, or see `icl split`")
    for path in [] if hub else [Path(file) for file in files] or [STDIN]:
        if (format or path.suffix.lower()[1:]) == "parquet":
            reader.add(*read_parquet(path))
        else:
            layout = Layout(format, encoding, columns, quotes, skip_rows, sheet)
            reader.add(read_table(path, layout, reader.columns.is_header, str(reader.columns)), {})
    records = reader.records
    if not records:
        raise UserError("the input has no rows")
    content = sorted(digest([each[key] for key in reader.columns.needed]) for each in records)
    stage: Record = {"stage": "build-pool", "data": digest_all(content)}
    if sample is not None:
        if sample > len(records):
            log.warning("--sample %d is more than the %d rows, so all are kept", sample, len(records))
        chosen = stratified(records, sample, seed)
        records = [each for each in records if each["id"] in chosen]
        stage |= {"sample": sample, "sample_seed": seed}
    setup = {
        "version": VERSION,
        **({} if loaded.built_in else {"task": loaded.essentials}),
        "stages": [stage],
    }
    return [{**each, "setup": setup} for each in records]


class _Reader:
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
        mapping = self._mapping(found, column, class_names.get(column, [])) if self.task.classes else {}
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
