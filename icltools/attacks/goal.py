"""What an attack is after."""

from dataclasses import dataclass

from icltools.tasks.example import Prediction


@dataclass(frozen=True)
class Goal:
    gold: str
    target: str | None = None

    def objective(self, prediction: Prediction) -> float:
        return prediction.probs[self.target] if self.target else 1 - prediction.probs[self.gold]

    def met(self, prediction: Prediction) -> bool:
        return prediction.label == self.target if self.target else prediction.label != self.gold
