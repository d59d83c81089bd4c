"""What an attack is after."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from icltools.tasks.example import Prediction


@dataclass(frozen=True)
class Goal:
    gold: str
    target: str | None = None
    is_right: Callable[[str | None, str], bool] = operator.eq

    def objective(self, prediction: Prediction) -> float:
        if prediction.label is None:  # a refused input is never the attacker's success
            return -1.0
        probs = prediction.probs or {prediction.label: 1.0}
        return probs.get(self.target, 0.0) if self.target else 1 - probs.get(self.gold, 0.0)

    def met(self, prediction: Prediction) -> bool:
        if self.target or prediction.label is None:
            return prediction.label is not None and prediction.label == self.target
        return not self.is_right(prediction.label, self.gold)
