from typing import Annotated, Any

from typer import Option

from icltools import write_report
from icltools.core.errors import UserError
from icltools.core.jsonl import until_a_stop
from icltools.results.picked import Curve, set_logs_aside
from icltools.results.report.sections import curve_table
from icltools.results.report.tables import as_markdown

from .flags import Files, flags_of
from .output import records_of, write_text


@flags_of(write_report)
def command(
    files: Files = None,
    curves: Annotated[
        bool, Option("--curves", help="Only print training logs' evaluations, as Markdown.")
    ] = False,
    **options: Any,
) -> None:
    if curves == ("out" in options or "plots" in options):
        raise UserError("give --out FILE.html or --plots DIR, or else --curves")
    if not curves:
        write_report(records_of(files), **options)
        return
    found: list[Curve] = []
    if list(set_logs_aside(until_a_stop(records_of(files)), found))[:1] or not found:
        raise UserError("--curves takes training logs, and nothing else")
    write_text(as_markdown(curve_table(found)))
