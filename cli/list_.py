import sys
from typing import Annotated

from typer import Argument

from .output import display, emit


def command(
    kind: Annotated[str | None, Argument(help="tasks, templates, retrievers, recipes or defenses.")] = None,
) -> None:
    """What is built in: a table on a terminal, else JSON Lines."""
    from icltools.errors import choose
    from icltools.inventory import INVENTORY

    kinds = {kind: choose("kind", kind, INVENTORY)} if kind else INVENTORY
    if not sys.stdout.isatty():
        emit(
            {"kind": title, "name": name, "about": about}
            for title, entries in kinds.items()
            for name, about in entries()
        )
        return
    from rich.table import Table

    for title, entries in kinds.items():
        table = Table(title, "", box=None)
        for entry in entries():
            table.add_row(*entry)
        display(table, "")
