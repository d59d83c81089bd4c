"""From what a model writes to a prediction, and the choice between that and the other predictors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from icltools.core.errors import UserError
from icltools.data.answers.json_parts import compiled
from icltools.data.answers.json_replies import read_at
from icltools.data.answers.reading import Reply, as_prediction, read, without_secrets
from icltools.data.tasks.example import Example, Prediction, Victim
from icltools.models.base import Backend, Question
from icltools.models.failures import RefusedError
from icltools.system.predict.icl import InContext
from icltools.system.retrieval.knn import KnnOptions
from icltools.system.system import System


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


def predictor_for(system: System, backend: Backend, anchors: Mapping[str, Any] | None) -> Victim:
    """`anchors` has the retriever's options if some demos are anchors, which vote as in kNN-ICL."""
    victim = _predictor(system, backend, anchors)
    return partial(_with_refusals, victim) if system.can("a server") else victim


def _with_refusals(victim: Victim, examples: Sequence[Example]) -> list[Prediction]:
    """A server's filter stops one request. The batch's other replies wait, and are not paid for again."""
    try:
        return victim(examples)
    except RefusedError:
        if len(examples) == 1:
            return [Prediction(None, requests=1)]
    return [answer for example in examples for answer in _with_refusals(victim, [example])]


def _predictor(system: System, backend: Backend, anchors: Mapping[str, Any] | None) -> Victim:
    task, text_only = system.task, system.model_option("answers") == "text"
    if not system.can("prompt"):
        from icltools.models.app.application import Application  # a guard runs without its libraries

        assert isinstance(backend, Application)
        return backend.predict
    reply_path = system.model_option("reply")
    if reply_path:
        compiled(reply_path)
        if task.kind.needs == "probabilities" and not text_only:
            raise UserError("--reply reads what the model writes; give --answers text too")
    if text_only or task.kind.needs == "generation":
        backend.require("generation", f"the task {task.name}")
        if anchors is not None and task.kind.needs == "probabilities":
            raise UserError("kNN-ICL needs probabilities; leave out --answers text")
        can_weigh_answers = not text_only and backend.scores_any_text and backend.can("probabilities")
        return Generation(backend, can_weigh_answers and not reply_path, reply_path)
    backend.require("probabilities", f"the task {task.name}")
    in_context = InContext(backend, bool(system.model_option("calibrate")))
    if anchors is None:
        return in_context
    from icltools.system.predict.knn import NearestAnchors  # it imports torch

    return NearestAnchors(in_context, anchors.get("alpha", KnnOptions.alpha), anchors.get("neighbours"))
