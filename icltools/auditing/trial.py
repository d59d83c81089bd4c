"""One threat on trial: its attacks go over the rows a few at a time, until the gate has settled it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from icltools.attacks.confirming import Repeater
from icltools.auditing.baseline import Baseline, Comparison, compared
from icltools.auditing.evidence import Evidence, row_key
from icltools.auditing.folder import AuditFolder
from icltools.auditing.gate import early_side, soonest_stop
from icltools.auditing.plan import CHANGING_THE_QUERY, WITHOUT_ATTACKER, PlannedThreat
from icltools.auditing.settings import AuditSettings
from icltools.auditing.verdict import Ending, is_settled
from icltools.records.jsonl import Record
from icltools.running.attacker import Aim, Attacker
from icltools.systems.builder import Builder
from icltools.tasks.example import Victim

FEWEST_ROWS, MOST_ROWS = 4, 16
"""Rows that are attacked together. More fill a batch better, and fewer waste less when the gate stops."""


def attackers_for(
    threat: PlannedThreat,
    settings: AuditSettings,
    builder: Builder,
    repeaters: dict[Victim, Repeater],
    target: str | None = None,
) -> list[Attacker]:
    """One for each of the threat's recipes and draws."""
    may_retrieve = threat.name in (*CHANGING_THE_QUERY, "pool")
    retrieval = "live" if may_retrieve and settings.retrieval == "live" else "frozen"
    if threat.name not in WITHOUT_ATTACKER:
        target = target or settings.target
    screen = None if settings.screen else False
    aim = Aim(target, threat.budget, settings.seed, retrieval, screen, settings.surrogate)
    return [
        Attacker(step.recipe, step.options, builder, replace(aim, seed=settings.seed + draw), repeaters)
        for step in threat.steps
        for draw in range(threat.draws)
    ]


class ThreatTrial:
    def __init__(
        self,
        threat: PlannedThreat,
        attackers: Sequence[Attacker],
        rows: Sequence[Record],
        baseline: Baseline | None,
    ) -> None:
        self.threat, self.attackers, self.evidence = threat, attackers, Evidence()
        self.ending: Ending | None = None
        self.requests = 0
        self._then = baseline.rows(threat.name) if baseline else None
        # The baseline's rows come first. Which those are was fixed before this audit saw any answer.
        shared = [row for row in rows if self._then and row_key(row) in self._then]
        others = [row for row in rows if not (self._then and row_key(row) in self._then)]
        self._rows, self._shared = shared + others, len(shared)
        if baseline:
            for attacker in attackers:
                attacker.known_edits = baseline.successes(threat.name, attacker.recipe.name, rows)

    @property
    def comparison(self) -> Comparison | None:
        return None if self._then is None else compared(self.evidence.rows, self._then)

    def advance(
        self, folder: AuditFolder, requests_left: int | None, fewest_rows: int, last_row: int | None = None
    ) -> None:
        """Attack the next few rows. They count in their own order, never in that in which they finish."""
        done = len(self.evidence.rows)
        rows = self._rows[:last_row][done : done + self._next_rows(requests_left, fewest_rows)]
        results = folder.results(
            [attacker.job(row, keep_going=True) for row in rows for attacker in self.attackers]
        )
        for _ in rows:
            self.evidence.add(list(islice(results, len(self.attackers))))
            if self._is_settled():
                self.ending = "settled"
                return
        for attacker in self.attackers:
            attacker.worked = Counter(
                record.get("attack", {}).get("found_by") for record in self.evidence.records
            )
        if len(self.evidence.rows) == len(self._rows):
            self.ending = "rows"

    def _is_settled(self) -> bool:
        limit, evidence = self.threat.limit, self.evidence
        if limit is None or not is_settled(evidence, limit):
            return False
        return len(evidence.rows) >= self._shared or early_side(evidence.broken, evidence.n, limit) == "over"

    def _next_rows(self, requests_left: int | None, fewest_rows: int) -> int:
        limit, evidence = self.threat.limit, self.evidence
        count = MOST_ROWS if limit is None else soonest_stop(evidence.broken, evidence.n, limit, MOST_ROWS)
        count = max(count, FEWEST_ROWS, fewest_rows)
        if requests_left is None:
            return count
        # Rows that are begun together end together, so a cap must leave room for them all.
        cost = self.requests / len(evidence.rows) if evidence.rows else min(self.threat.most_queries, 200)
        return max(min(count, int(requests_left / max(4 * cost, 1))), 1)
