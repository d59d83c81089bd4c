"""From a user's tables, or a data set on the hub, to a task's records."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from icltools.core.errors import UserError, first_line, missing_extra
from icltools.core.hashing import digest, digest_all
from icltools.core.jsonl import Record, rows_in
from icltools.data.ingest.formats import read_table
from icltools.data.ingest.reader import TableReader
from icltools.data.ingest.table import TableFormat, TableRow
from icltools.data.tasks.task import Task


def rows_of(
    table: Any, layout: TableFormat, is_header: Callable[[Sequence[str]], bool], wanted: str
) -> tuple[Iterable[TableRow], Mapping[str, list[str]]]:
    """The rows of a file or of a table in memory, and any names that it has for its classes."""
    if not isinstance(table, str | PathLike):
        return read_memory(table, "the table")
    if (layout.format or Path(table).suffix.lower()[1:]) == "parquet":
        return read_parquet(Path(table))
    return read_table(Path(table), layout, is_header, wanted), {}


def from_a_data_set(split: str, task: Task, layout: TableFormat, sample: int | None = None) -> list[Record]:
    """For a `sample` of a long training set, only its start is read."""
    reader, hub = TableReader(task, layout), task.definition.get("hub", {})
    if "id" not in hub:
        raise UserError(f"the task {task.name} has no [hub] `id`; give files (in a study, DATA)")
    most = hub.get("stream") if sample and split == "train" else None
    reader.add(*read_hub(hub, split, most and max(most, sample or 0)))
    return staged(reader, task)


def staged(reader: TableReader, task: Task) -> list[Record]:
    if not reader.records:
        raise UserError("the input has no rows")
    keys = dict.fromkeys([*reader.columns.needed, reader.task.kind.slot])
    content = sorted(digest([record[key] for key in keys if key in record]) for record in reader.records)
    setup = task.in_record({})["setup"] | {"stages": [{"stage": "build-pool", "data": digest_all(content)}]}
    return [{**record, "setup": setup} for record in reader.records]


def read_parquet(path: Path) -> tuple[list[TableRow], dict[str, list[str]]]:
    path.stat()
    return _load(str(path), "parquet", data_files=str(path), split="train")


def read_hub(
    source: Mapping[str, str], split: str, first: int | None = None
) -> tuple[list[TableRow], dict[str, list[str]]]:
    """`source` is a task's [hub] table, where `train` and `test` may name the splits that stand for those.

    With `first`, only so many rows are streamed, and the rest is never downloaded.
    """
    split = source.get(split, split) if split in ("train", "test") else split
    name = f"{source['id']} ({split})"
    return _load(
        name, source["id"], first, name=source.get("config"), revision=source.get("revision"), split=split
    )


def _load(
    title: str, path: str, first: int | None = None, **arguments: Any
) -> tuple[list[TableRow], dict[str, list[str]]]:
    """The rows, and the class names of each column that has them."""
    if not find_spec("datasets"):
        raise missing_extra(f"reading {title}", "datasets")
    import datasets

    datasets.disable_progress_bars()
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)
    try:
        if first:
            stream = datasets.load_dataset(path, streaming=True, **arguments)
            table = datasets.Dataset.from_list(list(islice(stream, first)), stream.features).flatten()
        else:
            table = datasets.load_dataset(path, **arguments).flatten()
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise UserError(
            f"cannot load {title} from the hub; check its name and the network, or give its rows as a file "
            f"({first_line(error)})"
        ) from error
    return read_memory(table, title)


def read_memory(table: Any, title: str) -> tuple[list[TableRow], dict[str, list[str]]]:
    features = table.features if isinstance(getattr(table, "features", None), dict) else {}
    names = {column: kind.names for column, kind in features.items() if hasattr(kind, "names")}
    return [
        TableRow(f"{title}: row {n}", list(row.items())) for n, row in enumerate(rows_in(table), 1)
    ], names
