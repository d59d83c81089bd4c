"""What an audit will do about one threat, and in which rounds.

What a cheap round's attack breaks, the full one breaks too. So it may fail a system at no added risk.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from icltools.attacks import RECIPES
from icltools.auditing.evidence import Evidence
from icltools.auditing.gate import early_side
from icltools.core.traits import ThreatFacts
from icltools.system.spec import Spec


@dataclass(frozen=True)
class Plan:
    threat: ThreatFacts
    limit: float | None
    budget: int
    attacks: Sequence[Spec] = ()
    draws: int = 1
    has_rounds: bool = False
    not_applicable: str | None = None
    """Why the threat does not apply to this system."""
    is_quick: bool = False

    @property
    def most_queries(self) -> int:
        """For one row."""
        each = [min(attack.traits.most_queries or self.budget, self.budget) for attack in self.attacks]
        return sum(each) * self.draws


BENEFIT_OF_THE_DOUBT = 2
"""A round is judged as if it had broken so many more rows, so that one unlucky row does not end it."""


@dataclass(frozen=True)
class Round:
    queries: int
    """For each search."""
    rows: int
    """It goes on while it is on course to fail the system within so many right answers."""

    def is_on_course(self, evidence: Evidence, limit: float, rows_left: int) -> bool:
        rows = min(self.rows, evidence.n + rows_left)
        share = (evidence.broken + BENEFIT_OF_THE_DOUBT) / (evidence.n + BENEFIT_OF_THE_DOUBT)
        return evidence.n < rows and early_side(share * rows, rows, limit) == "over"


CHEAP_ROUNDS = (Round(queries=25, rows=20), Round(queries=75, rows=150))


def cheap_rounds(plan: Plan) -> list[Round]:
    """A threat with no limit has none. Nor has a recipe of the user's, whose search may not bear a stop."""
    if (
        plan.limit is None
        or not plan.has_rounds
        or not all(attack.name in RECIPES for attack in plan.attacks)
    ):
        return []
    return [cheap for cheap in CHEAP_ROUNDS if cheap.queries < plan.budget]
