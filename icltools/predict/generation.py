"""Predictions from what a model writes: for free answers, and for a victim that gives only text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from icltools.backends.base import Backend, Question
from icltools.basics.errors import UserError
from icltools.tasks.example import Example, Prediction, Unreadable
from icltools.tasks.reading import Reply, read


@dataclass(frozen=True, eq=False)
class Generation:
    model: Backend
    graded: bool = False
    """Whether the model is also asked how likely the watched answers are."""

    def __call__(self, examples: Sequence[Example]) -> list[Prediction]:
        prompts = [example.prompt for example in examples]
        replies = list(self.model.generate(prompts))
        if len(replies) != len(examples) or not all(isinstance(reply, Reply) for reply in replies):
            raise UserError(f"{type(self.model).__name__}.generate must give one Reply for each prompt")
        said = list(map(_read, examples, replies))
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


def _read(example: Example, reply: Reply) -> Prediction:
    answer = read(reply, example)
    if isinstance(answer, Unreadable):
        return Prediction(
            None, tokens=reply.tokens, requests=reply.requests, reply=answer.text, unreadable=answer
        )
    whole = None if answer == reply.text else reply.text
    return Prediction(answer, tokens=reply.tokens, requests=reply.requests, reply=whole)
