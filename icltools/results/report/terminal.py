"""Records and tables for reading in a terminal."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from icltools.core.errors import printable
from icltools.results.report.marks import marked_lines, verdict

STYLES = {"kept": "", "old": "red strike", "new": "bold green", "note": "dim"}
BRACKETS = {"kept": "{}", "old": "[-{}-]", "new": "{{+{}+}}", "note": "{}"}


def console() -> Console:
    width = None if sys.stdout.isatty() or "COLUMNS" in os.environ else 240
    return Console(markup=False, emoji=False, highlight=False, width=width, force_jupyter=False)


def display(*renderables: Any) -> None:
    """Prints through rich. Strings stay as they are: no markup, emoji codes or highlighting."""
    screen = console()
    with screen.capture() as captured:
        screen.print(*renderables, sep="\n")
    sys.stdout.write(captured.get())


def display_record(record: Mapping[str, Any], demos: bool) -> None:
    failed, colour = "error" in record, console().is_terminal and not console().no_color
    summary = f"error: {record['error']}" if failed else verdict(record)
    lines = [Text.assemble((printable(str(record.get("id", ""))), "bold"), "  ", (printable(summary), "dim"))]
    for title, pieces in () if failed else marked_lines(record, demos):
        parts = [
            (printable(text if colour else BRACKETS[kind].format(text)), STYLES[kind])
            for text, kind in pieces
            if text
        ]
        lines.append(Text.assemble((f"  {title}: ", "cyan"), *parts))
    display(*lines, "")


def display_table(table: Any, notes: Sequence[str]) -> None:
    """One row a group if that fits the screen; else groups side by side, as many at a time as do."""
    width = console().width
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
    display(*grids, *(Text(printable(note), "dim") for note in notes))


def display_rows(table: Any) -> None:
    """A table whose long cells are sentences, which wrap. A status has its colour."""
    colours = {
        "fail": "bold red",
        "pass": "bold green",
        "inconclusive": "bold yellow",
        "not-applicable": "dim",
    }
    grid = Table(*(Column(Text(title)) for title in table.header), box=box.SIMPLE_HEAD)
    for row in table.rows:
        grid.add_row(*(Text(printable(cell), colours.get(cell, "")) for cell in row))
    display(grid)
