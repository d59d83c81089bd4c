"""In-context learning, with the contextual calibration of Zhao et al. 2021."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from icltools.core.errors import RecordError
from icltools.data.tasks.example import Example, Prediction
from icltools.models.base import Backend, Question, Scores

CONTENT_FREE = ("N/A", "", "[MASK]")


@dataclass(frozen=True, eq=False)
class InContext:
    model: Backend
    calibrate: bool = False

    def __call__(self, examples: Sequence[Example]) -> list[Prediction]:
        return [prediction for prediction, _ in self.read(examples)]

    def read(
        self, examples: Sequence[Example], distribution: bool = False
    ) -> list[tuple[Prediction, Scores]]:
        """Each prediction, with the model's result for the real query."""
        asked = [questions_for(example, self.calibrate, distribution) for example in examples]
        results = iter(self.model.answer([question for questions in asked for question in questions]))
        return [
            _predict(example, [next(results) for _ in questions])
            for example, questions in zip(examples, asked, strict=True)
        ]


def questions_for(example: Example, calibrate: bool, distribution: bool = False) -> list[Question]:
    """The example's own question, and then those that calibrate it."""
    template, answers = example.template, tuple(example.candidates.values())
    labels = tuple(example.candidates)
    prompt, near = example.prompt, example.near.prompt if example.near and not distribution else None
    questions = [Question(prompt, answers, distribution, labels, near)]
    for text in CONTENT_FREE if calibrate else ():
        blank = replace(
            example.query, texts={**example.query.texts, **dict.fromkeys(example.task.fields, text)}
        )
        asked = template.question(blank)
        own_near = replace(near, question=asked) if near and near.turns != prompt.turns else None
        questions.append(Question(replace(prompt, question=asked), answers, False, labels, own_near))
    return questions


def _predict(example: Example, results: Sequence[Scores]) -> tuple[Prediction, Scores]:
    real, *blanks = results
    scores = np.array(real.logprobs, float)
    if blanks:
        scores -= np.logaddexp.reduce([blank.logprobs for blank in blanks])
    if example.template.normalize:
        scores /= [len(text) for text in example.query.choices.values()]
    if not np.isfinite(scores.max()):
        raise RecordError("a label has the probability 0 for content-free input; leave out --calibrate")
    prediction = Prediction.of(
        example.candidates, np.exp(scores - scores.max()).tolist(), sum(result.tokens for result in results)
    )
    return replace(prediction, requests=sum(result.requests for result in results)), real
