"""An audit's rounds: cheap attacks first, and the full ones only where those can't settle a threat.

What a cheap attack breaks, the full one breaks too. So a cheap round may fail a system at no added risk.
"""

from dataclasses import dataclass

from icltools.attacks import RECIPES
from icltools.auditing.evidence import Evidence
from icltools.auditing.gate import early_side
from icltools.auditing.plan import PlannedThreat

LONG_SEARCHES = ("query", "demos")
"""The threats in which a row that resists costs far more than one that breaks."""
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


def cheap_rounds(threat: PlannedThreat) -> list[Round]:
    """A threat with no limit has none. Nor has a recipe of the user's, whose search may not bear a stop."""
    is_built_in = all(step.recipe.name in RECIPES for step in threat.steps)
    if threat.limit is None or threat.name not in LONG_SEARCHES or not is_built_in:
        return []
    return [cheap for cheap in CHEAP_ROUNDS if cheap.queries < threat.budget]
