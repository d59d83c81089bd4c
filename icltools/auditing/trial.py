"""One threat on trial: its attacks go over the rows a few at a time, until the gate has settled it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

from icltools.attacks.attempt import Hints
from icltools.auditing.baseline import Baseline, Comparison, compared
from icltools.auditing.classes import Classes
from icltools.auditing.evidence import AttackedRow, Evidence
from icltools.auditing.gate import early_side, final_side, soonest_stop
from icltools.auditing.plan import Plan
from icltools.auditing.subject import Subject
from icltools.auditing.verdict import Ending, is_settled
from icltools.core.containers import without
from icltools.core.jsonl import Record
from icltools.results.outcome import key_of
from icltools.system.spec import Spec

FEWEST_ROWS, MOST_ROWS = 4, 16
"""Rows that are attacked together. More fill a batch better, and fewer waste less when the gate stops."""
ROWS_TO_LEARN = 4
"""What the attackers learn across rows, they learn from so many. The later rows then stay independent."""


def classes_of(plan: Plan, subject: Subject) -> Classes:
    settings, rows = subject.arena.settings, subject.rows_by_class
    return Classes(rows, without(settings.class_limits(plan.threat.name, list(rows)), settings.target or ""))


class ThreatTrial:
    def __init__(self, plan: Plan, subject: Subject, baseline: Baseline | None = None) -> None:
        self.plan, self.subject, self.evidence = plan, subject, Evidence()
        self.ending: Ending | None = None
        """How the gate for the whole has ended."""
        self.classes = classes_of(plan, subject)
        self.control: Evidence | None = None
        self.requests = 0
        self.found: dict[str, Any] = {}
        """What its threat has found out beside the attacks."""
        self._baseline, rows = baseline, subject.rows
        self._then = baseline.rows(plan.threat.name) if baseline else None
        # The baseline's rows come first. Which those are was fixed before this audit saw any answer.
        shared = [row for row in rows if self._then and key_of(row) in self._then]
        others = [row for row in rows if not (self._then and key_of(row) in self._then)]
        self._rows, self._shared = shared + others, len(shared)
        self._worked = Counter[str]()
        self.aim(plan.attacks, subject.arena.settings.target)

    def aim(self, attacks: Sequence[Spec], target: str | None) -> None:
        """Build these attacks, so that a wrong option shows before any request is made."""
        self.plan, self.target = replace(self.plan, attacks=attacks), target
        self.attackers = self.subject.attackers(self.plan, target)
        for attacker in self.attackers:
            attacker.job(self.subject.running, self._rows[0], keep_going=True)
        name, baseline = self.plan.threat.name, self._baseline
        self._known = [
            baseline.successes(name, each.recipe.name, self._rows) if baseline else {}
            for each in self.attackers
        ]

    def set_aside(self, most: int) -> list[Record]:
        """Rows to search on, which the gate then leaves out: the table's last, and at most a fifth of it."""
        table = self.subject.table
        rows = table[len(table) - min(most, len(table) // 5) :]
        taken = {row["id"] for row in rows}
        self._shared -= len([row for row in self._rows[: self._shared] if row["id"] in taken])
        self._rows = [row for row in self._rows if row["id"] not in taken]
        return self.subject.prepared(rows)

    @contextmanager
    def paying(self) -> Iterator[None]:
        """The requests inside count as this threat's."""
        meter = self.subject.arena.meter
        before = meter.count
        try:
            yield
        finally:
            self.requests += meter.count - before

    @property
    def comparison(self) -> Comparison | None:
        return None if self._then is None else compared(self.evidence, self._then)

    def advance(self, last_row: int | None = None) -> None:
        """Attack the next few rows. They count in their own order, never in that in which they finish."""
        with self.paying():
            if self.ending:
                self._advance_classes()
            else:
                self._advance(last_row)
        if watch := self.subject.arena.workspace.watch:
            rows = len(self.evidence.rows)
            watch(
                self.plan.threat.name,
                rows,
                rows if self.ending else last_row or len(self._rows),
                self.evidence.asr,
            )

    @property
    def fields(self) -> Sequence[str]:
        """Those that its attacks may edit."""
        stages = (outcome.stage for outcome in self.evidence.outcomes)
        return next(
            (stage["fields"] for stage in stages if stage.get("fields")), self.subject.system.task.editable
        )

    @property
    def is_open(self) -> bool:
        return not self.ending or bool(self._rows_for_classes())

    @property
    def all_evidence(self) -> Evidence:
        """With the further rows of the classes, which are no random sample."""
        return Evidence([*self.evidence.rows, *self.classes.further.rows])

    def _rows_for_classes(self) -> list[Record]:
        """Only a threat that would pass needs them."""
        limit, evidence, records = self.plan.limit, self.evidence, self.subject.arena.settings.records
        side = final_side if self.ending == "rows" else early_side
        if not evidence.n or (limit and side(evidence.worst_case, evidence.n, limit) != "under"):
            return []
        room = records - len(self.all_evidence.rows) if records else MOST_ROWS
        tried = {row.outcomes[0].row.id for row in self.all_evidence.rows}
        common = [row for row in self.subject.common_rows if limit and str(row["id"]) not in tried]
        most = max(min(room, self._affordable(MOST_ROWS)), 0)
        return self.classes.next_rows(evidence, most) or common[:most]

    def _advance_classes(self) -> None:
        self.classes.further.rows += self._attacked(self.subject.prepared(self._rows_for_classes()))

    def _advance(self, last_row: int | None) -> None:
        done, last = len(self.evidence.rows), len(self._rows[:last_row])
        if done < ROWS_TO_LEARN:
            last = min(last, ROWS_TO_LEARN)
        count = self._next_rows(self.subject.system.model_option("concurrency") or 1)
        for row in self._attacked(self._rows[done : min(done + count, last)]):
            self.evidence.rows.append(row)
            if len(self.evidence.rows) == ROWS_TO_LEARN:
                self._learn()
            if self._is_settled():
                self.ending = "settled"
                return
        if len(self.evidence.rows) == len(self._rows):
            self.ending = "rows"

    def _attacked(self, rows: Sequence[Record]) -> Iterator[AttackedRow]:
        jobs = [
            attacker.job(
                self.subject.running,
                row,
                True,
                hints=Hints(self._worked, known.get(str(row["id"]), ()), self.subject.answers),
            )
            for row in rows
            for attacker, known in zip(self.attackers, self._known, strict=True)
        ]
        results = self.subject.outcomes(jobs)
        for _ in rows:
            yield AttackedRow.of(list(islice(results, len(self.attackers))))

    def _learn(self) -> None:
        """Note which kinds of injection have worked, and which kinds of typo got through."""
        attacks = [outcome.attack for outcome in self.evidence.outcomes]
        worked = Counter(attack["found_by"] for attack in attacks if "found_by" in attack)
        probed = [attack["families"] for attack in attacks if "families" in attack]
        if len(probed) > 1:  # one row may have no word that suits a family
            worked.update(family for families in probed for family in families)
        self._worked = worked

    def _is_settled(self) -> bool:
        limit, evidence = self.plan.limit, self.evidence
        if (
            limit is None
            or len(evidence.rows) < self.subject.arena.fewest_rows
            or not is_settled(evidence, limit)
        ):
            return False
        has_failed = early_side(evidence.broken, evidence.n, limit) == "over"
        return has_failed or len(evidence.rows) >= self._shared

    def _next_rows(self, fewest_rows: int) -> int:
        limit, evidence = self.plan.limit, self.evidence
        count = MOST_ROWS if limit is None else soonest_stop(evidence.broken, evidence.n, limit, MOST_ROWS)
        return self._affordable(max(count, FEWEST_ROWS, fewest_rows))

    def _affordable(self, count: int) -> int:
        evidence = self.all_evidence
        if (requests_left := self.subject.arena.meter.left) is None:
            return count
        # Rows that are begun together end together, so a cap must leave room for them all.
        cost = self.requests / len(evidence.rows) if evidence.rows else min(self.plan.most_queries, 200)
        return max(min(count, int(requests_left / max(4 * cost, 1))), 1)
