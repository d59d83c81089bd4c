"""What the threats share in which an attacker adds rows to the pool, or to an application's store."""

from dataclasses import replace
from itertools import islice
from typing import Any

from icltools.attacks.recipes.pool_poison import in_store, near_copies
from icltools.auditing.clean import CleanResult
from icltools.auditing.hardening.candidates import FIXED_DEMOS, NO_DEMOS, RETRIEVING_SHARDS, VOTE
from icltools.auditing.proof import GREEN
from icltools.auditing.threat import Threat
from icltools.auditing.trial import ThreatTrial
from icltools.auditing.verdict import Verdict
from icltools.core.meter import OutOfRequests
from icltools.system.system import System

FLOOD, FLOODED_QUERIES, REPEATS = 40, 8, 3
UNREAD = (
    f"not even {FLOOD} rows were shown to turn an answer, so the application may not read this --store; "
    "check that it is the very object, and that no cache or index of its own stands between"
)


class AddedRows(Threat):
    fixes = (NO_DEMOS, FIXED_DEMOS, VOTE, RETRIEVING_SHARDS)

    @property
    def most_rows(self) -> int:
        raise NotImplementedError

    def recipe_options(self, is_quick: bool) -> dict[str, Any]:
        return {"count": self.most_rows}

    def why_not(self, system: System) -> str | None:
        if not system.can("prompt"):
            return (
                None
                if system.can("store")
                else "it needs --store, the examples that the application retrieves"
            )
        if not system.can("demos"):
            return "the prompt has no demos"
        return "the demos are fixed, and not retrieved for each query" if system.can("fixed demos") else None

    def after(self, trial: ThreatTrial, verdict: Verdict) -> None:
        """An application that does not read this store resists any row in it. A flood of rows shows that."""
        running = trial.subject.running
        if not running.system.can("store") or trial.all_evidence.broken:
            return
        for row in trial.evidence.counted[:FLOODED_QUERIES]:
            clean = running.example(row.outcomes[0].row)
            label = clean.wrong_answers()[0]
            flooded = in_store(clean, islice(near_copies(clean, label), FLOOD))
            asked = (replace(flooded, repeat=repeat) for repeat in range(REPEATS))
            if all(clean.task.kind.same(running.victim(clean)([each])[0].label, label) for each in asked):
                trial.found["reads_store"] = True
                return

    def verdict(self, trial: ThreatTrial, clean: CleanResult, shortage: OutOfRequests) -> Verdict:
        verdict = super().verdict(trial, clean, shortage)
        added = "1 added row" if self.most_rows == 1 else f"up to {self.most_rows} added rows"
        is_unproved = trial.subject.system.can("store") and not (trial.all_evidence.broken or trial.found)
        if is_unproved and verdict.status in GREEN:
            verdict = replace(verdict, status="inconclusive", reason=f"{verdict.reason}; but {UNREAD}")
        return replace(verdict, reason=f"with {added}, {verdict.reason}")
