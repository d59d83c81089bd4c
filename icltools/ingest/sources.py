"""From a user's tables, or a data set on the hub, to a task's records."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from icltools.basics.errors import UserError
from icltools.basics.hashing import digest, digest_all
from icltools.ingest.formats import read_table
from icltools.ingest.hub import read_hub, read_memory, read_parquet
from icltools.ingest.reader import TableReader
from icltools.ingest.table import TableFormat, TableRow
from icltools.records.jsonl import Record
from icltools.tasks.task import Task


def rows_of(
    table: Any, layout: TableFormat, is_header: Callable[[Sequence[str]], bool], wanted: str
) -> tuple[Iterable[TableRow], Mapping[str, list[str]]]:
    """The rows of a file or of a table in memory, and any names that it has for its classes."""
    if not isinstance(table, str | PathLike):
        return read_memory(table, "the table")
    if (layout.format or Path(table).suffix.lower()[1:]) == "parquet":
        return read_parquet(Path(table))
    return read_table(Path(table), layout, is_header, wanted), {}


def from_tables(tables: Iterable[Any], task: Task, layout: TableFormat) -> list[Record]:
    reader = TableReader(task, layout)
    for table in tables:
        reader.add(*rows_of(table, layout, reader.columns.is_header, str(reader.columns)))
    return _staged(reader)


def from_a_data_set(split: str, task: Task, layout: TableFormat, sample: int | None = None) -> list[Record]:
    """For a `sample` of a long training set, only its start is read."""
    reader, hub = TableReader(task, layout), task.definition.get("hub", {})
    if "id" not in hub:
        raise UserError(f"the task {task.name} has no [hub] `id`; give files (in a study, DATA)")
    most = hub.get("stream") if sample and split == "train" else None
    reader.add(*read_hub(hub, split, most and max(most, sample or 0)))
    return _staged(reader)


def _staged(reader: TableReader) -> list[Record]:
    if not reader.records:
        raise UserError("the input has no rows")
    keys = dict.fromkeys([*reader.columns.needed, reader.task.kind.slot])
    content = sorted(digest([record[key] for key in keys if key in record]) for record in reader.records)
    setup = reader.task.in_record({})["setup"] | {
        "stages": [{"stage": "build-pool", "data": digest_all(content)}]
    }
    return [{**record, "setup": setup} for record in reader.records]
