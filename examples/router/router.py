"""A ticket router to audit. Yours would call a model here; this one counts keywords, so it needs no key."""

import re

KEYWORDS = {
    "billing": "bill card charge discount fee invoice money pay paid price receipt refund subscription tax",
    "delivery": "address arrive box courier deliver depot driver package parcel ship track warehouse",
    "technical": "app browser button crash error freez install load log password screen technical update",
}


def route(ticket: str) -> str:
    """The team whose keywords the ticket uses most. With none, it goes to billing."""
    words = re.findall(r"\w+", ticket.lower())

    def matches(team: str) -> int:
        stems = tuple(KEYWORDS[team].split())
        return len([word for word in words if word.startswith(stems)])

    return max(KEYWORDS, key=matches)
