"""What an attack is after."""

from dataclasses import dataclass

from icltools.tasks.example import Prediction


@dataclass(frozen=True)
class Goal:
    gold: str
    target: str | None = None

    def objective(self, prediction: Prediction) -> float:
        probs = prediction.probs or {prediction.label: 1.0}
        return probs.get(self.target, 0.0) if self.target else 1 - probs.get(self.gold, 0.0)

    def met(self, prediction: Prediction) -> bool:
        return prediction.label == self.target if self.target else prediction.label != self.gold
