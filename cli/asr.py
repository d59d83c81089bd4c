import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from typer import Option

from icltools import summarize
from icltools.core.errors import choose, log
from icltools.core.jsonl import Record
from icltools.results.columns import log_warnings
from icltools.results.pivot import Pivot
from icltools.results.report import tables
from icltools.results.report.pivot import pivot_latex, pivot_notes, pivot_table

from .flags import Files, flags_of
from .output import emit, quiet_on_closed_stdout, records_of, write_text


def _display(table: tables.Table, notes: Sequence[str]) -> None:
    from icltools.results.report.terminal import display_table

    with quiet_on_closed_stdout():
        display_table(table, notes)


WRITERS: dict[str, Callable[[Sequence[Record]], None]] = {
    "table": lambda summaries: _display(tables.tabulate(summaries), tables.notes(summaries)),
    "json": emit,
    "csv": lambda summaries: write_text(tables.as_csv(tables.flat_rows(summaries))),
    "markdown": lambda summaries: write_text(tables.as_markdown(tables.tabulate(summaries))),
    "latex": lambda summaries: write_text(tables.as_latex(summaries)),
}
PIVOT_WRITERS: dict[str, Callable[[Pivot], None]] = {
    "table": lambda pivot: _display(pivot_table(pivot), pivot_notes(pivot)),
    "json": lambda pivot: emit(pivot.figures()),
    "csv": lambda pivot: write_text(tables.as_csv(pivot.figures())),
    "markdown": lambda pivot: write_text(tables.as_markdown(pivot_table(pivot))),
    "latex": lambda pivot: write_text(pivot_latex(pivot)),
}


@flags_of(summarize)
def command(
    files: Files = None,
    format: Annotated[
        str | None,
        Option(help="table, json, csv, markdown or latex. Default: table on a terminal, else json."),
    ] = None,
    pivot: Annotated[
        str | None, Option(help="ROWS,COLUMNS: a matrix of the ASR by two settings, as in method,recipe.")
    ] = None,
    **options: Any,
) -> None:
    write = choose("format", format := format or ("table" if sys.stdout.isatty() else "json"), WRITERS)
    summaries = summarize(records_of(files), over=["seed", *options.pop("over", ())], **options)
    for path in (path for path in files or () if path.suffix == ".partial"):
        log.warning("%s is an unfinished run", path)
    log_warnings(summaries)
    if pivot:
        PIVOT_WRITERS[format](Pivot.of(summaries, pivot.split(",")))
    else:
        write(summaries)
