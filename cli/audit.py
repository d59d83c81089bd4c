import sys
from collections.abc import Sequence
from typing import Any

import typer

from icltools import audit
from icltools.auditing.verdict import exit_status
from icltools.basics.errors import log
from icltools.records.jsonl import Record
from icltools.report.audit_page import verdict_table
from icltools.report.tables import Table

from .configured import run_configured
from .flags import flags_of
from .output import emit


@flags_of(audit)
def command(**options: Any) -> None:
    """Exits with 1 if a threat fails, else with 3 if one is inconclusive, else with 0."""
    lines = run_configured(audit, options)
    if lines and sys.stdout.isatty():
        from icltools.report.terminal import display_rows

        applying = [line for line in lines if line["status"] != "not-applicable"] or lines
        display_rows(_plan_table(applying) if options.get("dry_run") else verdict_table(applying))
        if others := [line["threat"] for line in lines if line not in applying]:
            log.info("these threats do not apply to this system: %s", ", ".join(others))
    else:
        emit(lines)
    raise typer.Exit(exit_status(lines))


def _plan_table(lines: Sequence[Record]) -> Table:
    rows = [
        [
            line["threat"],
            ", ".join(line["recipes"]) or line["reason"],
            str(line["rows"]),
            str(line["most_queries"] or ""),
        ]
        for line in lines
    ]
    return Table(["threat", "attacks", "most rows", "most queries"], rows)
