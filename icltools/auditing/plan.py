"""What an audit will do about one threat."""

from collections.abc import Sequence
from dataclasses import dataclass

from icltools.core.traits import ThreatFacts
from icltools.system.spec import Spec


@dataclass(frozen=True)
class Plan:
    threat: ThreatFacts
    limit: float | None
    budget: int
    attacks: Sequence[Spec] = ()
    draws: int = 1
    not_applicable: str | None = None
    """Why the threat does not apply to this system."""
    is_quick: bool = False

    @property
    def most_queries(self) -> int:
        """For one row."""
        each = [min(attack.traits.most_queries or self.budget, self.budget) for attack in self.attacks]
        return sum(each) * self.draws
