"""What the HTML pages share. Every value is escaped, so that users' text stays text."""

import re
from functools import partial
from pathlib import Path

import jinja2
import markupsafe

from icltools.core.errors import printable
from icltools.data.records import stages_of
from icltools.results.report.marks import differences, marked_lines, verdict

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "data"), autoescape=True, trim_blocks=True
)


def with_code(text: str) -> markupsafe.Markup:
    """One of the project's own sentences, in which backticks mark code."""
    return markupsafe.Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(markupsafe.escape(text))))


TEMPLATES.globals.update(
    differences=differences, verdict=verdict, marked_lines=marked_lines, stages_of=stages_of
)
TEMPLATES.filters.update(with_code=with_code, printable=partial(printable, keep="\n\t"))
