import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from icltools import audit
from icltools.auditing.page import verdict_table
from icltools.core.errors import log
from icltools.core.jsonl import Record
from icltools.results.report.tables import Table

from .configured import run_configured
from .flags import flags_of
from .output import ClosedPipe, emit
from .status import status_of_results


@flags_of(audit)
def command(**options: Any) -> int | None:
    """Exits with 1 if a threat fails, else with 3 if one is inconclusive, else with 0. An error gives 2."""
    lines = run_configured(audit, options)
    with suppress(ClosedPipe):  # the verdict stands, whether or not it is read
        _show(lines, is_plan=bool(options.get("dry_run")))
    return None if options.get("dry_run") or options.get("init") else status_of_results(lines)


def _show(lines: Sequence[Record], is_plan: bool) -> None:
    if not (lines and sys.stdout.isatty()):
        emit(lines)
        return
    from icltools.results.report.terminal import display_rows

    applying = [line for line in lines if line["status"] != "not-applicable"]
    display_rows(_plan_table(applying) if is_plan else verdict_table(applying))
    if others := dict.fromkeys(line["threat"] for line in lines if line not in applying):
        log.info("these threats do not apply to this system: %s", ", ".join(others))


def _plan_table(lines: Sequence[Record]) -> Table:
    apps = ["app"] if "app" in lines[0] else []
    rows = [
        [
            *(line[name] for name in (*apps, "threat")),
            ", ".join(line["recipes"]) or line["reason"],
            str(line["rows"]),
            *(str((line["likely_requests"] or {}).get(case, "")) for case in ("quick_fail", "fail", "pass")),
            str(line["most_queries"] or ""),
        ]
        for line in lines
    ]
    likely = ["requests if all fall", "if many fall", "for a pass"]
    return Table([*apps, "threat", "attacks", "most rows", *likely, "most queries"], rows)
