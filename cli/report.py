from pathlib import Path
from typing import Annotated

from typer import Option

from icltools.errors import UserError, choose
from icltools.records.stop import unbroken

from .options import Files, records_of
from .output import write_text


def command(
    files: Files = None,
    out: Annotated[Path | None, Option(help="The HTML file to write.")] = None,
    plots: Annotated[Path | None, Option(help="Also write each plot into this folder.")] = None,
    plot_format: Annotated[str, Option(help="pdf or svg.")] = "pdf",
    curves: Annotated[
        bool, Option("--curves", help="Only print training logs' evaluations, as Markdown.")
    ] = False,
) -> None:
    """Tables, plots and examples in one HTML file, from any results and training logs."""
    if curves == bool(out or plots):
        raise UserError("give --out FILE.html or --plots DIR, or else --curves")
    if curves:
        from icltools.report.curves import Curve, curve_table, set_logs_aside
        from icltools.report.tables import as_markdown

        found: list[Curve] = []
        if list(set_logs_aside(unbroken(records_of(files)), found))[:1] or not found:
            raise UserError("--curves takes training logs, and nothing else")
        write_text(as_markdown(curve_table(found)))
        return
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {out}: give a name that ends in .html, so that no result is overwritten")
    from icltools.report.page import report

    choose("--plot-format", plot_format, dict.fromkeys(("pdf", "svg")))
    report(records_of(files), out, plots, plot_format)
