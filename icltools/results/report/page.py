"""A report as one HTML file that needs nothing else."""

import base64
from collections.abc import Sequence
from typing import Any

from icltools.core.jsonl import Record
from icltools.results.columns import model_name
from icltools.results.overview import Overview
from icltools.results.picked import Line
from icltools.results.report.html import TEMPLATES
from icltools.results.report.plots import render
from icltools.results.report.provenance import first_prompt
from icltools.results.report.sections import Section


def report_page(
    overview: Overview,
    every_section: Sequence[Section],
    systems: Sequence[Any],
    examples: Sequence[Line],
) -> str:
    """With `systems`, the page opens with a row for each threat to each of them."""
    return TEMPLATES.get_template("report.html").render(
        sections=[section for section in every_section if not section.is_empty],
        absent=[section for section in every_section if section.needs and not section.figures],
        systems=systems,
        warnings=overview.warnings,
        models=sorted({model_name(summary) for summary in overview.every}),
        prompts=_prompts(overview.every),
        examples=examples,
        signature=overview.signature,
        image=lambda figure: base64.b64encode(render(figure, "svg")).decode(),
    )


def _prompts(summaries: Sequence[Record]) -> dict[str, str]:
    """The first prompt of each task."""
    first = {summary["first"]["task"]: summary["first"] for summary in reversed(summaries)}
    return {task: prompt for task, record in sorted(first.items()) if (prompt := first_prompt(record))}
