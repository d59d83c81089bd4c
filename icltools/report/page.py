"""`report`: one HTML file that needs nothing else."""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import jinja2
import matplotlib

from icltools.declared import Option, command
from icltools.errors import UserError
from icltools.files import atomic, read_text
from icltools.metrics.groups import collect, merge
from icltools.metrics.summary import signature, summarize_groups
from icltools.metrics.tally import Tally
from icltools.records.setup import stages_of
from icltools.records.sources import Records
from icltools.report.curves import Curve, set_logs_aside
from icltools.report.findings import Findings
from icltools.report.marks import marked_lines, verdict
from icltools.report.plots import STYLE, render
from icltools.report.provenance import first_prompt
from icltools.report.sections import sections
from icltools.report.threats import threats
from icltools.report.titles import model_name

TEMPLATE = Path(__file__).parent / "data/report.html"
EXAMPLES_PER_RECIPE = 2


@command()
def write_report(
    records: Records,
    out: Annotated[Path | None, Option("The HTML file to write.")] = None,
    *,
    plots: Annotated[Path | None, Option("Also write each plot into this folder.")] = None,
    plot_format: Annotated[Literal["pdf", "svg"], Option("pdf or svg.")] = "pdf",
    audit: Annotated[
        bool, Option("Open with one row for each threat. Takes the results of one system.")
    ] = False,
) -> None:
    """`records` may hold results, findings, audited pools and training logs."""
    if not (out or plots):
        raise UserError("give --out FILE.html or --plots DIR")
    if out and Path(out).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {out}: give a name that ends in .html, so that no result is overwritten")
    curves: list[Curve] = []
    examples: list[Mapping[str, Any]] = []
    findings = Findings()
    tallies = collect(_keep_examples(findings.set_aside(set_logs_aside(records, curves)), examples))
    with matplotlib.rc_context(STYLE):
        every = sections(tallies, curves, findings)
    if not (parts := [part for part in every if not part.is_empty]):
        raise UserError(
            "no results came in; give scored or attacked records, or a training log with evaluations. "
            "In Python, an iterator can be read only once: keep it in a list"
        )
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
        for part in parts:
            for number, figure in enumerate(part.figures, 1):
                with atomic(plots / f"{part.name}-{number}.{plot_format}") as file:
                    file.write(render(figure, plot_format))
    if out:
        summaries = summarize_groups(merge(tallies, ["seed"]))
        undefended = [each for each in examples if not stages_of(each, "defend")]
        page = jinja2.Template(read_text(TEMPLATE), autoescape=True, trim_blocks=True).render(
            sections=parts,
            absent=[part for part in every if part.needs and not part.figures],
            threats=threats(tallies, findings, undefended) if audit else [],
            models=sorted({model_name(each) for each in summaries}),
            prompts=_prompts(tallies),
            examples=examples,
            stages_of=stages_of,
            verdict=verdict,
            marked_lines=marked_lines,
            signature=signature(tallies) if tallies else "",
            image=lambda figure: base64.b64encode(render(figure, "svg")).decode(),
        )
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        with atomic(Path(out)) as file:
            file.write(page.encode())


def _prompts(tallies: Sequence[Tally]) -> dict[str, str]:
    """One of each task."""
    first = {each.task.name: each.first for each in reversed(tallies)}
    return {name: prompt for name, record in sorted(first.items()) if (prompt := first_prompt(record))}


def _keep_examples(
    records: Iterable[Mapping[str, Any]], kept: list[Mapping[str, Any]]
) -> Iterator[Mapping[str, Any]]:
    counts: Counter[tuple[str, bool]] = Counter()
    for record in records:
        yield record  # which checks it
        attack = record.get("attack") or {}
        if attack.get("status") != "success" or (
            record.get("pred") == attack["clean"].get("pred") and "label" not in attack["clean"]
        ):
            continue
        if (
            counts[kind := (attack["recipe"], bool(stages_of(record, "defend")))]
            < EXAMPLES_PER_RECIPE - kind[1]
        ):
            counts[kind] += 1
            kept.append(record)
