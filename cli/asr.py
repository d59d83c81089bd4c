import sys
from collections.abc import Callable, Sequence
from typing import Annotated

from typer import Option

from icltools.errors import choose, log, printable
from icltools.records.jsonl import Record

from .options import Files, records_of
from .output import console, display, emit, write_text


def command(
    files: Files = None,
    by: Annotated[
        list[str] | None, Option(metavar="KEY", help="Also group by this: seed, label, meta.X.")
    ] = None,
    over: Annotated[list[str] | None, Option(metavar="KEY", help="Also average over this setting.")] = None,
    baseline: Annotated[
        str | None, Option(metavar="KEY=VALUE", help="Compare each group with the one that has this setting.")
    ] = None,
    format: Annotated[
        str | None,
        Option(help="table, json, csv, markdown or latex. Default: table on a terminal, else json."),
    ] = None,
    keep_going: Annotated[
        bool, Option("--keep-going", help="Give figures although an earlier stage stopped.")
    ] = False,
) -> None:
    """Accuracy and attack success rate, for each setup in the stream. Seeds are averaged."""
    from icltools.report import tables
    from icltools.report.columns import group_columns
    from icltools.report.summary import summarize

    writers: dict[str, Callable[[Sequence[Record]], None]] = {
        "table": _table,
        "json": emit,
        "csv": lambda summaries: write_text(tables.as_csv(summaries)),
        "markdown": lambda summaries: write_text(tables.as_markdown(tables.tabulate(summaries))),
        "latex": lambda summaries: write_text(tables.as_latex(summaries)),
    }
    write = choose("format", format or ("table" if sys.stdout.isatty() else "json"), writers)
    summaries = summarize(
        records_of(files), by=by or (), over=["seed", *(over or ())], baseline=baseline, keep_going=keep_going
    )
    for path in (path for path in files or () if path.suffix == ".partial"):
        log.warning("%s is an unfinished run", path)
    columns = group_columns(summaries)
    for i, summary in enumerate(summaries):
        group = "".join(f"{key}={printable(values[i])}: " for key, values in columns.items())
        for warning in summary["warnings"]:
            log.warning("%s%s", group, warning)
    write(summaries)


def _table(summaries: Sequence[Record]) -> None:
    """One row a group if that fits the screen; else groups side by side, as many at a time as do."""
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    from icltools.report.tables import notes, tabulate

    table, width = tabulate(summaries), console().width
    lines = [[printable(cell) for cell in line] for line in (table.header, *table.rows)]
    if sum(max(map(len, column)) + 3 for column in zip(*lines, strict=True)) <= width:
        grids = [Table(*(Column(Text(title)) for title in lines[0]), box=box.SIMPLE_HEAD)]
        for line in lines[1:]:
            grids[0].add_row(*map(Text, line))
    else:
        step = max((width - 26) // (max(len(cell) for line in lines[1:] for cell in line) + 3), 1)
        grids = [Table(show_header=False, box=box.SIMPLE) for _ in range(1, len(lines), step)]
        for n, grid in enumerate(grids):
            for title, *cells in zip(lines[0], *lines[1 + n * step : 1 + (n + 1) * step], strict=True):
                grid.add_row(Text(title, "bold"), *(Text(cell, overflow="fold") for cell in cells))
    display(*grids, *(Text(printable(note), "dim") for note in notes(summaries)))
