"""`build-pool`: a table or a hub data set in, records out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from icltools.core.declared import Option, checked, command, declared
from icltools.core.errors import UserError
from icltools.core.hashing import DEFAULT_SEED
from icltools.core.jsonl import STDIN, Record, write_new
from icltools.data.ingest.sources import from_a_data_set
from icltools.data.ingest.table import TableFormat
from icltools.data.ingest.tables import read_tables
from icltools.data.tasks.catalog import load_task
from icltools.data.tasks.pool import sampled


@command(Table=declared(TableFormat))
def build_pool(
    *files: Any,
    task: Annotated[
        str | Path | Mapping[str, Any] | None,
        Option("A built-in task (see `icl list`), or your own FILE.toml. Default: one made from the table."),
    ] = None,
    hub: Annotated[bool, Option("Load the task's data set from the Hugging Face hub.")] = False,
    split: Annotated[str | None, Option("With --hub: train (the default), test or another.")] = None,
    sample: Annotated[int | None, Option("Keep this many rows, in the classes' proportions.", ge=1)] = None,
    seed: Annotated[int, Option("Seed of the sample.")] = DEFAULT_SEED,
    out: Annotated[Path | None, Option("Write to this new file instead of stdout.")] = None,
    **more: Any,
) -> list[Record]:
    """The rows of `files` (stdin if there are none), or of the task's data set on the hub, as records.

    In place of a file it takes a DataFrame, a `datasets.Dataset` or a list of dictionaries.
    """
    layout = TableFormat(**checked("build-pool", more, declared(TableFormat)))
    if hub and files:
        raise UserError("give files or --hub, not both")
    if split and not hub:
        raise UserError("--split chooses a part of a hub data set; give --hub too, or see `icl split`")
    if hub:
        if task is None:
            raise UserError("--hub takes the data set that --task names; give --task")
        records = from_a_data_set(split or "train", load_task(task), layout, sample)
    else:
        _, (records,) = read_tables([files or [STDIN]], task, layout)
    if sample is not None:
        records = sampled(records, sample, seed)
    if out:
        write_new(records, out)
    return records
