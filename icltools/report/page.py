"""`report`: one HTML file that needs nothing else."""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import jinja2
import matplotlib

from icltools.declared import Option, command
from icltools.errors import UserError
from icltools.files import atomic, read_text
from icltools.metrics.groups import collect, merge
from icltools.metrics.summary import signature, summarize_groups
from icltools.records.sources import Records
from icltools.report.curves import Curve, set_logs_aside
from icltools.report.marks import marked_lines, verdict
from icltools.report.plots import STYLE, render
from icltools.report.sections import sections

TEMPLATE = Path(__file__).parent / "data/report.html"
EXAMPLES_PER_RECIPE = 2


@command()
def write_report(
    records: Records,
    out: Annotated[Path | None, Option("The HTML file to write.")] = None,
    *,
    plots: Annotated[Path | None, Option("Also write each plot into this folder.")] = None,
    plot_format: Annotated[Literal["pdf", "svg"], Option("pdf or svg.")] = "pdf",
) -> None:
    """`records` may hold results and training logs."""
    if not (out or plots):
        raise UserError("give --out FILE.html or --plots DIR")
    if out and Path(out).suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out {out}: give a name that ends in .html, so that no result is overwritten")
    curves: list[Curve] = []
    examples: list[Mapping[str, Any]] = []
    tallies = collect(_keep_examples(set_logs_aside(records, curves), examples))
    with matplotlib.rc_context(STYLE):
        parts = sections(tallies, curves)
    if not parts:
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
        page = jinja2.Template(read_text(TEMPLATE), autoescape=True, trim_blocks=True).render(
            sections=parts,
            examples=[(each.get("id"), verdict(each), list(marked_lines(each))) for each in examples],
            warnings=[
                (s["signature"], w) for s in summarize_groups(merge(tallies, ["seed"])) for w in s["warnings"]
            ],
            signature=signature(tallies) if tallies else "",
            image=lambda figure: base64.b64encode(render(figure, "svg")).decode(),
        )
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        with atomic(Path(out)) as file:
            file.write(page.encode())


def _keep_examples(
    records: Iterable[Mapping[str, Any]], kept: list[Mapping[str, Any]]
) -> Iterator[Mapping[str, Any]]:
    counts: Counter[str] = Counter()
    for record in records:
        yield record  # which checks it
        attack = record.get("attack") or {}
        flipped = attack.get("status") == "success" and record.get("pred") != attack["clean"].get("pred")
        if flipped and counts[attack["recipe"]] < EXAMPLES_PER_RECIPE:
            counts[attack["recipe"]] += 1
            kept.append(record)
