"""Chooses how a back end's output becomes a prediction."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from icltools.backends.base import Backend
from icltools.backends.failures import RefusedError
from icltools.basics.errors import UserError
from icltools.predict.generation import Generation
from icltools.predict.icl import InContext
from icltools.retrieval.knn import KnnOptions
from icltools.systems.system import System
from icltools.tasks.example import Example, Prediction, Victim
from icltools.tasks.json_replies import compiled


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
        from icltools.backends.app.application import Application  # a guard runs without its libraries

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
    from icltools.predict.knn import NearestAnchors  # it imports torch

    return NearestAnchors(in_context, anchors.get("alpha", KnnOptions.alpha), anchors.get("neighbours"))
