"""`report`: tables, plots and examples in one HTML file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import matplotlib

from icltools.auditing.stored import audited_systems, keep_attacked
from icltools.core.declared import Option, command
from icltools.core.errors import UserError
from icltools.core.files import atomic
from icltools.core.jsonl import Records
from icltools.results.groups import collect
from icltools.results.outcome import Outcome
from icltools.results.overview import overview_of
from icltools.results.picked import Curve, Findings, keep_examples, set_logs_aside
from icltools.results.report.page import report_page
from icltools.results.report.plots import STYLE, render
from icltools.results.report.sections import sections


@command()
def write_report(
    records: Records,
    out: Annotated[Path | None, Option("The HTML file to write.")] = None,
    *,
    plots: Annotated[Path | None, Option("Also write each plot into this folder.")] = None,
    plot_format: Annotated[Literal["pdf", "svg"], Option("pdf or svg.")] = "pdf",
    audit: Annotated[bool, Option("Open with a row for each threat to each system.")] = False,
) -> None:
    """`records` may hold results, findings, audited pools and training logs."""
    if not (out or plots):
        raise UserError("give --out FILE.html or --plots DIR")
    if out and Path(out).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {out}: give a name that ends in .html, so that no result is overwritten")
    curves: list[Curve] = []
    examples: list[Mapping[str, Any]] = []
    findings = Findings()
    attacked: list[Outcome] = []
    results = keep_examples(findings.set_aside(set_logs_aside(records, curves)), examples)
    overview = overview_of(collect(keep_attacked(results, attacked) if audit else results))
    with matplotlib.rc_context(STYLE):
        every_section = sections(overview, curves, findings)
    if all(section.is_empty for section in every_section):
        raise UserError(
            "no results came in; give scored or attacked records, or a training log with evaluations. "
            "In Python, an iterator can be read only once: keep it in a list"
        )
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
        for section in every_section:
            for number, figure in enumerate(section.figures, 1):
                with atomic(plots / f"{section.name}-{number}.{plot_format}") as file:
                    file.write(render(figure, plot_format))
    if out:
        page = report_page(overview, every_section, audited_systems(attacked), examples)
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        with atomic(Path(out)) as file:
            file.write(page.encode())
