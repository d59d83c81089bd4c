"""Few-shot generation, for a task whose answer is text."""

from collections.abc import Sequence
from dataclasses import dataclass

from icltools.models.language_model import LanguageModel
from icltools.tasks.example import Example, Prediction


@dataclass(frozen=True)
class Generation:
    model: LanguageModel

    def __call__(self, examples: Sequence[Example]) -> list[Prediction]:
        lines = self.model.complete([example.prompt for example in examples])
        return [Prediction(text, tokens=tokens) for text, tokens in lines]
