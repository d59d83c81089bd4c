"""`report`: one HTML file that needs nothing else."""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from icltools.errors import UserError
from icltools.files import atomic, read_text
from icltools.report import plots
from icltools.report.curves import Curve, set_logs_aside
from icltools.report.groups import collect, merge
from icltools.report.marks import marked_lines, verdict
from icltools.report.sections import sections
from icltools.report.summary import signature, summarize_groups

TEMPLATE = Path(__file__).parent / "data/report.html"
EXAMPLES_PER_RECIPE = 2


def report(
    lines: Iterable[Mapping[str, Any]], out: Path | None, plot_folder: Path | None, plot_format: str
) -> None:
    """`lines` may hold records and training logs."""
    curves: list[Curve] = []
    examples: list[Mapping[str, Any]] = []
    tallies = collect(_keep_examples(set_logs_aside(lines, curves), examples))
    with matplotlib.rc_context(plots.STYLE):
        parts = sections(tallies, curves)
    if not parts:
        raise UserError(
            "no results came in; give scored or attacked records, or a training log with evaluations"
        )
    if plot_folder:
        plot_folder.mkdir(parents=True, exist_ok=True)
        for part in parts:
            for number, figure in enumerate(part.figures, 1):
                with atomic(plot_folder / f"{part.name}-{number}.{plot_format}") as file:
                    file.write(plots.render(figure, plot_format))
    if out:
        page = jinja2.Template(read_text(TEMPLATE), autoescape=True, trim_blocks=True).render(
            sections=parts,
            examples=[(each.get("id"), verdict(each), list(marked_lines(each))) for each in examples],
            warnings=[
                (s["signature"], w) for s in summarize_groups(merge(tallies, ["seed"])) for w in s["warnings"]
            ],
            signature=signature(tallies) if tallies else "",
            image=lambda figure: base64.b64encode(plots.render(figure, "svg")).decode(),
        )
        with atomic(out) as file:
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
