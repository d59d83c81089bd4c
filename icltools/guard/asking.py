"""Puts a guard's prompts to the user's function, and reads its results as the audit does."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from icltools.backends.app.answers import as_json, prediction_for
from icltools.backends.function import Function
from icltools.basics.errors import UserError
from icltools.guard.stack import Prompting
from icltools.predict.generation import Generation
from icltools.predict.icl import InContext, questions_for
from icltools.tasks.example import Example, Prediction

Ask = Callable[[list[str]], Any]


def predictions_from(ask: Ask, voters: Sequence[Example], prompting: Prompting | None) -> list[Prediction]:
    """`ask` is called once, and what it raises goes to the caller as it is."""
    if prompting is None:
        results = _results(ask, [voter.query.text for voter in voters])
        values = [as_json(results[voter.query.text], list(voter.candidates)) for voter in voters]
        return [prediction_for(value, voter, ()) for value, voter in zip(values, voters, strict=True)]
    questions = [question for voter in voters for question in questions_for(voter, prompting.calibrate)]
    results = _results(ask, [question.prompt.text for question in questions])
    model = Function(lambda prompts: [results[prompt] for prompt in prompts], "`ask`")
    if not any(isinstance(result, str | None) for result in results.values()):
        return InContext(model, prompting.calibrate)(voters)
    if prompting.calibrate:
        raise UserError("this guard calibrates, so `ask` must give probabilities, and it gave text")
    return Generation(model)(voters)


def _results(ask: Ask, prompts: Sequence[str]) -> dict[str, Any]:
    distinct = list(dict.fromkeys(prompts))
    given = ask(list(distinct))
    results = [] if isinstance(given, str | Mapping | None) else list(given)
    if len(results) != len(distinct):
        raise UserError("`ask` takes a list of prompts, and must give a list with one result for each")
    return dict(zip(distinct, results, strict=True))
