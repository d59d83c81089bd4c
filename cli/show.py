from collections.abc import Mapping
from itertools import islice
from typing import Annotated, Any

from typer import Option

from icltools.errors import printable

from .options import Files, records_of
from .output import console, display

STYLES = {"kept": "", "old": "red strike", "new": "bold green", "note": "dim"}
BRACKETS = {"kept": "{}", "old": "[-{}-]", "new": "{{+{}+}}", "note": "{}"}


def command(
    files: Files = None,
    status: Annotated[str | None, Option(help="Only success, failed or skipped records.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Stop after this many.")] = None,
    demos: Annotated[bool, Option("--demos", help="Show every demo, not only the changed ones.")] = False,
) -> None:
    """Print records for reading, with their edits marked."""
    from icltools.errors import choose, located, log
    from icltools.records.jsonl import place_of
    from icltools.records.setup import attack_of
    from icltools.records.stop import unbroken

    if status:
        choose("status", status, dict.fromkeys(("success", "failed", "skipped")))
    wanted = (
        each
        for each in unbroken(records_of(files))
        if not status or (attack_of(each) or {}).get("status") == status
    )
    record = None
    for record in islice(wanted, limit):
        with located(place_of(record)):
            _show(record, demos)
    if status and record is None:
        log.warning("no attacked record has the status %s", status)


def _show(record: Mapping[str, Any], demos: bool) -> None:
    from rich.text import Text

    from icltools.report.marks import marked_lines, verdict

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
