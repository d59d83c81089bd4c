from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import comma_list, pairs
from .output import emit


def command(
    task: Annotated[str, Option(help="A built-in task (see `icl list`), or your own FILE.toml.")],
    files: Annotated[list[Path] | None, Argument(help="Tables; stdin if none.", show_default=False)] = None,
    hub: Annotated[bool, Option("--hub", help="Load the task's data set from the Hugging Face hub.")] = False,
    split: Annotated[str | None, Option(help="With --hub: train (the default), test or another.")] = None,
    sample: Annotated[
        int | None, Option(min=1, help="Keep this many rows, in the classes' proportions.")
    ] = None,
    seed: Annotated[int, Option(help="Seed of the sample.")] = 1,
    format: Annotated[
        str | None, Option(help="csv, tsv, jsonl, json, xlsx, parquet, or lines (label, space, text).")
    ] = None,
    encoding: Annotated[str, Option(help="The files' text encoding.")] = "utf-8",
    quotes: Annotated[str | None, Option(help="csv if quotes mark cells, literal if they are text.")] = None,
    columns: Annotated[str | None, Option(help="Names for a file with no header, as in label,text.")] = None,
    column: Annotated[
        list[str] | None, Option(metavar="FIELD=NAME", help="A field's column; A+B joins two.")
    ] = None,
    label: Annotated[
        list[str] | None, Option(metavar="VALUE=CLASS", help="What a label value means.")
    ] = None,
    first_label: Annotated[int | None, Option(help="The number of the task's first class.")] = None,
    skip_rows: Annotated[int, Option(min=0, help="Pass over this many lines at the top of each file.")] = 0,
    sheet: Annotated[str | None, Option(help="The sheet of an .xlsx file, if several hold a table.")] = None,
    out: Annotated[Path | None, Option(help="Write to this new file instead of stdout.")] = None,
) -> None:
    """Turn a table or a hub data set into records."""
    from icltools.records.jsonl import write_new
    from icltools.stages.build_pool import build_pool

    records = build_pool(
        *files or (),
        task=task,
        hub=hub,
        split=split,
        sample=sample,
        seed=seed,
        format=format,
        encoding=encoding,
        quotes=quotes,
        columns=comma_list(columns) if columns else (),
        column_names=pairs(column, "--column"),
        labels=pairs(label, "--label"),
        first_label=first_label,
        skip_rows=skip_rows,
        sheet=sheet,
    )
    if out:
        write_new(records, out)
    else:
        emit(records)
