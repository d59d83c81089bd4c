"""`build-pool`: a table or a hub data set in, records out."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from icltools.basics.errors import UserError, log
from icltools.basics.hashing import digest, digest_all
from icltools.ingest.fields import Columns
from icltools.ingest.formats import read_table
from icltools.ingest.hub import read_hub, read_memory, read_parquet
from icltools.ingest.options import (
    ColumnNames,
    Encoding,
    FirstLabel,
    Format,
    LabelAs,
    Quotes,
    Sheet,
    SkipRows,
    SplitAnswers,
)
from icltools.ingest.reader import TableReader
from icltools.ingest.table import Layout
from icltools.parts.declared import Option, command
from icltools.records.jsonl import STDIN, Record, write_new
from icltools.records.row import CHOICES
from icltools.records.setup import DEFAULT_SEED, VERSION
from icltools.tasks.catalog import load_task
from icltools.tasks.sampling import stratified


@command()
def build_pool(
    *files: Any,
    task: Annotated[
        str | Path | Mapping[str, Any], Option("A built-in task (see `icl list`), or your own FILE.toml.")
    ],
    hub: Annotated[bool, Option("Load the task's data set from the Hugging Face hub.")] = False,
    split: Annotated[str | None, Option("With --hub: train (the default), test or another.")] = None,
    sample: Annotated[int | None, Option("Keep this many rows, in the classes' proportions.", ge=1)] = None,
    seed: Annotated[int, Option("Seed of the sample.")] = DEFAULT_SEED,
    format: Format = None,
    encoding: Encoding = "utf-8",
    quotes: Quotes = None,
    columns: ColumnNames = (),
    column_names: Annotated[
        Mapping[str, str] | None, Option("FIELD=NAME: a field's column; A+B joins two.", flag="--column")
    ] = None,
    labels: Annotated[
        Mapping[str, str] | None, Option("VALUE=CLASS: what a label value means.", flag="--label")
    ] = None,
    first_label: FirstLabel = None,
    label_as: LabelAs = None,
    split_answers: SplitAnswers = None,
    skip_rows: SkipRows = 0,
    sheet: Sheet = None,
    out: Annotated[Path | None, Option("Write to this new file instead of stdout.")] = None,
) -> list[Record]:
    """The rows of `files` (stdin if there are none), or of the task's data set on the hub, as records.

    In place of a file it takes a DataFrame, a `datasets.Dataset` or a list of dictionaries.
    """
    loaded = load_task(task)
    if label_as and loaded.kind.slot != CHOICES:
        raise UserError(f"--label-as is for a task with choices, and {loaded.name} has none; leave it out")
    if labels and loaded.kind.slot == CHOICES:
        raise UserError("--label maps values to classes; for choices, give --label-as or --first-label")
    if split_answers and (loaded.kind.needs, loaded.kind.metric) != ("generation", "accuracy"):
        raise UserError(f"--split-answers is for free answers, and {loaded.name} has none; leave it out")
    reader = TableReader(
        loaded,
        Columns(loaded, column_names or {}),
        labels or {},
        first_label,
        bool(columns),
        label_as,
        split_answers,
    )
    if hub:
        if files:
            raise UserError("give files or --hub, not both")
        if "id" not in loaded.definition.get("hub", {}):
            raise UserError(f"the task {loaded.name} has no [hub] `id`; give files (in a study, DATA)")
        most = loaded.definition["hub"].get("stream") if sample and (split or "train") == "train" else None
        reader.add(*read_hub(loaded.definition["hub"], split or "train", most and max(most, sample or 0)))
    elif split:
        raise UserError("--split chooses a part of a hub data set; give --hub too, or see `icl split`")
    for file in () if hub else files or [STDIN]:
        if not isinstance(file, str | PathLike):
            reader.add(*read_memory(file, "the table"))
        elif (format or Path(file).suffix.lower()[1:]) == "parquet":
            reader.add(*read_parquet(Path(file)))
        else:
            layout = Layout(format, encoding, columns, quotes, skip_rows, sheet)
            reader.add(read_table(Path(file), layout, reader.columns.is_header, str(reader.columns)), {})
    records = reader.records
    if not records:
        raise UserError("the input has no rows")
    keys = dict.fromkeys([*reader.columns.needed, loaded.kind.slot])
    content = sorted(digest([record[key] for key in keys if key in record]) for record in records)
    stage: Record = {"stage": "build-pool", "data": digest_all(content)}
    if sample is not None:
        if sample > len(records):
            log.warning("--sample %d is more than the %d rows, so all are kept", sample, len(records))
        chosen = stratified(records, sample, seed)
        records = [record for record in records if record["id"] in chosen]
        stage |= {"sample": sample, "sample_seed": seed}
    setup = {
        "version": VERSION,
        **({} if loaded.built_in else {"task": loaded.essentials}),
        "stages": [stage],
    }
    records = [{**record, "setup": setup} for record in records]
    if out:
        write_new(records, out)
    return records
