import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from typer import Option

from icltools import summarize
from icltools.errors import choose, log
from icltools.records.jsonl import Record
from icltools.report import tables
from icltools.report.columns import log_warnings

from .flags import Files, flags_of
from .output import emit, quiet_on_closed_stdout, records_of, write_text


def _table(summaries: Sequence[Record]) -> None:
    from icltools.report.terminal import display_table

    with quiet_on_closed_stdout():
        display_table(summaries)


WRITERS: dict[str, Callable[[Sequence[Record]], None]] = {
    "table": _table,
    "json": emit,
    "csv": lambda summaries: write_text(tables.as_csv(summaries)),
    "markdown": lambda summaries: write_text(tables.as_markdown(tables.tabulate(summaries))),
    "latex": lambda summaries: write_text(tables.as_latex(summaries)),
}


@flags_of(summarize)
def command(
    files: Files = None,
    format: Annotated[
        str | None,
        Option(help="table, json, csv, markdown or latex. Default: table on a terminal, else json."),
    ] = None,
    **options: Any,
) -> None:
    write = choose("format", format or ("table" if sys.stdout.isatty() else "json"), WRITERS)
    summaries = summarize(records_of(files), over=["seed", *options.pop("over", ())], **options)
    for path in (path for path in files or () if path.suffix == ".partial"):
        log.warning("%s is an unfinished run", path)
    log_warnings(summaries)
    write(summaries)
