import sys
from itertools import groupby
from typing import Annotated

from typer import Argument

from icltools import list_parts
from icltools.core.jsonl import Record

from .output import emit


def command(
    kind: Annotated[
        str | None, Argument(help="tasks, templates, retrievers, recipes, defenses or backends.")
    ] = None,
) -> None:
    entries = list_parts(kind)
    if not sys.stdout.isatty():
        emit(entries)
        return
    from rich.table import Table
    from rich.text import Text

    from icltools.results.report.terminal import display

    for title, members in groupby(entries, lambda entry: entry["kind"]):
        table = Table(title, "", box=None)
        for entry in members:
            options = "  ".join(map(_option, entry.get("options", {}).values()))
            table.add_row(entry["name"], Text.assemble(entry["about"], (options and f"\n{options}", "dim")))
        display(table, "")


def _option(option: Record) -> str:
    if option["required"]:
        return f"{option['flag']} (required)"
    return option["flag"] + ("" if option["default"] in (None, False, "") else f"={option['default']}")
