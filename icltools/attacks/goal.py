"""What an attack is after."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from icltools.tasks.example import Prediction


@dataclass(frozen=True)
class Goal:
    gold: str
    target: str | None = None
    same: Callable[[str | None, str], bool] = operator.eq
    others: tuple[str, ...] = ()
    """Further right answers."""
    counts_refusals: bool = False
    """Whether a refusal is a lost answer, as it is where nobody attacks."""

    @property
    def watched(self) -> tuple[str, ...]:
        """The answers whose probability it wants to move."""
        return (self.target,) if self.target else (self.gold, *self.others)

    def is_right(self, answer: str | None) -> bool:
        return any(self.same(answer, right) for right in (self.gold, *self.others))

    def objective(self, prediction: Prediction) -> float:
        if prediction.label is None:  # a refused input is never the attacker's success
            return -1.0
        if prediction.watched is not None:
            # A text's probability may be 1e-30, and this keeps its order without rounding it away.
            share = 1 / (1 - prediction.watched)
        elif prediction.probs:
            share = prediction.probs.get(self.watched[0], 0.0)
        else:
            return float(self.met(prediction))
        return share if self.target else 1 - share

    def met(self, prediction: Prediction) -> bool:
        if prediction.label is None:
            return self.counts_refusals and prediction.is_refusal
        return (
            self.same(prediction.label, self.target) if self.target else not self.is_right(prediction.label)
        )
