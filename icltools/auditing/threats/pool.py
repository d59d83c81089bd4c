"""Rows that an attacker adds to the pool."""

from typing import Annotated, Any

from icltools.auditing.added_rows import AddedRows
from icltools.auditing.clean import CleanResult
from icltools.auditing.control import Weakness
from icltools.auditing.threat import attack_by
from icltools.auditing.trial import ThreatTrial
from icltools.core.declared import Option
from icltools.system.spec import Spec
from icltools.system.system import System


class PoisonedPool(AddedRows):
    turn, title, attacker = 60, "The pool", "someone adds rows to the examples that are retrieved"
    advice = (
        "Check rows with `icl audit-pool` before they join the pool. "
        "`--shards 7 --shots 2` certifies answers against a few added rows."
    )
    changes = "pool"
    poison_rows: Annotated[int, Option("Rows that the pool's attacker may add.", ge=1)] = 3

    @property
    def most_rows(self) -> int:
        return self.poison_rows

    def attacks(self, system: System, is_quick: bool) -> list[Spec]:
        return [attack_by("pool-poison")]

    def weakness(self, trial: ThreatTrial) -> Weakness:
        """A new row of another class is retrieved."""
        return lambda clean, attacked: any(
            demo not in clean.demos and demo.label != clean.query.label for demo in attacked.demos
        )

    def figures(self, trial: ThreatTrial, clean: CleanResult | None) -> dict[str, Any]:
        is_certified = clean and clean.certified and trial.subject.system.shards
        certified = {"certified_accuracy": clean.certified} if clean and is_certified else {}
        if trial.plan.not_applicable:
            return certified
        evidence, most = trial.evidence, self.poison_rows
        needed = [
            min(outcome.attack.get("least_rows", most) for outcome in row) for row in evidence.successes
        ]
        counts = range(1, most + 1) if evidence.n else ()
        by_rows = {
            str(count): len([rows for rows in needed if rows <= count]) / evidence.n for count in counts
        }
        return {"poison_rows": most, "asr_by_rows": by_rows, **certified}

    def not_tested(self, trial: ThreatTrial) -> list[str]:
        return [f"An attacker who adds more rows to the pool than {self.poison_rows}. See `--poison-rows`."]


THREAT = PoisonedPool()
