"""What an audit would ask, for `--dry-run`."""

from collections.abc import Callable

from icltools.auditing.auditor import FIRST_CLEAN_ROWS
from icltools.auditing.classes import Standing
from icltools.auditing.evidence import Evidence
from icltools.auditing.gate import class_side, early_side
from icltools.auditing.plan import Plan
from icltools.auditing.subject import Subject
from icltools.auditing.threat import Threat
from icltools.auditing.trial import classes_of
from icltools.core.jsonl import Record

TO_BREAK = 10
"""The requests of a row that falls, with its repeats."""
OVER, STURDY = 0.3, 0.2
"""How far a typical fail is over its limit, and the ASR of a typical pass as a share of that limit."""


def described(threat: Threat, plan: Plan, subject: Subject) -> Record:
    """A query is one request, or several under a vote, and repeats come on top."""
    applies, settings = not plan.not_applicable, subject.arena.settings
    standings = classes_of(plan, subject).standings(Evidence())
    of_classes = sum(each.most_rows for each in standings)
    rows = min(
        len(subject.plain_rows) + of_classes, len(subject.table), settings.records or len(subject.table)
    )
    return {
        "threat": threat.name,
        "status": "planned" if applies else "not-applicable",
        "recipes": [*threat.opens_with, *(attack.name for attack in plan.attacks)] if applies else [],
        "rows": rows if applies else 0,
        "limit": plan.limit,
        "likely_requests": _likely(threat, plan, subject, rows, standings) if plan.attacks else None,
        "most_queries": None if applies and not plan.attacks else rows * plan.most_queries,
        "max_requests": settings.max_requests,
        "reason": plan.not_applicable,
    }


def _likely(
    threat: Threat, plan: Plan, subject: Subject, most_rows: int, classes: list[Standing]
) -> dict[str, int]:
    """If every row falls, if the ASR is 30 points over the limit, and if it is well under.

    With no limit all rows are attacked, of which all, half or none fall.
    """
    to_resist, beside = threat.likely_queries(plan, subject)
    to_break = TO_BREAK if threat.has_attacker else 2 * to_resist
    limit, clean_rows = plan.limit, min(FIRST_CLEAN_ROWS, len(subject.plain_rows))

    def requests(asr: float, spent_beside: float, fewest_rows: int = 0) -> int:
        rows = _first(lambda n: limit and early_side(asr * n, n, limit), len(subject.plain_rows))
        rows = min(max(rows, fewest_rows, subject.arena.fewest_rows), most_rows)
        on_rows = rows * (asr * min(to_break, 2 * to_resist) + (1 - asr) * to_resist)
        return round((clean_rows + on_rows) * subject.system.votes + spent_beside)

    return {
        "quick_fail": requests(1, 0),
        "fail": requests(min(limit + OVER, (1 + limit) / 2) if limit else 0.5, beside / 2),
        "pass": requests(STURDY * (limit or 0), beside, _rows_to_clear(classes)),
    }


def _rows_to_clear(classes: list[Standing]) -> int:
    standings = [each for each in classes if each.limit]
    rows = set()
    for each in standings:
        assert each.limit is not None
        size, most = each.size, each.limit.most
        count = _first(
            lambda n, size=size, most=most: class_side(0, n, size - n, size, most, len(standings)), size
        )
        rows |= {row["id"] for row in each.untried[:count]}
    return len(rows)


def _first(holds: Callable[..., object], most: int) -> int:
    return next((n for n in range(1, most) if holds(n)), most)
