"""What `icl harden` found, as a page and as tables."""

import shlex
from collections.abc import Sequence

from icltools.core.jsonl import Record
from icltools.core.traits import THREATS
from icltools.results.report.html import TEMPLATES
from icltools.results.report.tables import Table

HEADLINES = {
    "guarded": ("pass", "A guard is ready"),
    "nothing-helps": ("fail", "No guard is recommended"),
    "inconclusive": ("inconclusive", "The search could not finish"),
}
"""By the result's status: the page's colour, and its first words."""
PRICES = {
    "clean_accuracy": ("right on clean text", ".1%"),
    "typed_accuracy": ("right on text with slips", ".1%"),
    "changed": ("clean texts that are changed", ".1%"),
    "requests_per_query": ("requests for a query", ".1f"),
}


def harden_page(threats: Sequence[Record], result: Record, command: str, folder: str, seconds: float) -> str:
    colour, headline = HEADLINES[result["status"]]
    return TEMPLATES.get_template("harden.html").render(
        lines=threats,
        result=result,
        colour=colour,
        headline=headline,
        changes=changes_in(result),
        threats=THREATS,
        broken=broken,
        price=price_table(result),
        command=command,
        folder=folder,
        quoted_folder=shlex.quote(folder),
        seconds=seconds,
    )


def changes_in(result: Record) -> list[str]:
    return [tried["name"] for tried in result.get("tried", ()) if tried["is_chosen"]]


def threat_table(threats: Sequence[Record]) -> Table:
    rows = [
        [line["threat"], broken(line["before"]), broken(line["after"]), line["change"]] for line in threats
    ]
    return Table(["threat", "broken before", "broken after", "change"], rows)


def price_table(result: Record) -> Table | None:
    if "price_after" not in result:
        return None
    before, after = result["price_before"], result["price_after"]
    rows = [[title, f"{before[key]:{form}}", f"{after[key]:{form}}"] for key, (title, form) in PRICES.items()]
    return Table([f"on {after['n']} unseen rows", "before", "after"], rows)


def broken(figures: Record) -> str:
    if figures["asr"] is None:
        return figures["not_applicable"] or "not attacked"
    low, high = figures["asr_ci"]
    bound = "≥" if figures["asr_is_bound"] else ""
    return f"{bound}{figures['asr']:.0%} of {figures['n']} ({low:.0%} to {high:.0%})"
