"""Predictions from what a model writes: for free answers, and for a victim that gives only text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from icltools.backends.base import Backend, Question
from icltools.tasks.example import Example, Prediction
from icltools.tasks.json_replies import read_at
from icltools.tasks.reading import Reply, as_prediction, read, without_secrets


@dataclass(frozen=True, eq=False)
class Generation:
    model: Backend
    graded: bool = False
    """Whether the model is also asked how likely the watched answers are."""
    reply_path: str | None = None
    """Where a reply in JSON has its answer."""

    def _read(self, example: Example, reply: Reply) -> Prediction:
        answer = read_at(self.reply_path, reply, example) if self.reply_path else read(reply, example)
        return without_secrets(as_prediction(answer, reply), example, self.model.secrets)

    def __call__(self, examples: Sequence[Example]) -> list[Prediction]:
        prompts = [example.prompt for example in examples]
        said = list(map(self._read, examples, self.model._replies_to(prompts)))
        places = [i for i, example in enumerate(examples) if example.watched and self.graded]
        asked = [
            Question(prompts[i], tuple(map(examples[i].template.spoken, examples[i].watched))) for i in places
        ]
        for i, scores in zip(places, self.model.answer(asked) if asked else (), strict=True):
            said[i] = replace(
                said[i],
                watched=min(float(np.logaddexp.reduce(scores.logprobs)), 0),
                tokens=said[i].tokens + scores.tokens,
                requests=said[i].requests + scores.requests,
            )
        return said
