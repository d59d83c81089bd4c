"""Puts a guard's prompts to the user's function, and reads its results as the audit does."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from icltools.core.errors import UserError
from icltools.core.hashing import digest
from icltools.data.answers.error_texts import is_an_error
from icltools.data.tasks.example import Example, Prediction
from icltools.data.tasks.template import Prompt
from icltools.models.app.answers import nothing_at, prediction_for
from icltools.models.app.results import as_json
from icltools.models.function import Function
from icltools.system.predict.icl import InContext, questions_for
from icltools.system.predict.predictors import Generation
from icltools.system.system import System

Ask = Callable[[list[Any]], Any]
Item = str | list[dict[str, Any]] | Mapping[str, Any]
"""What `ask` gets: a text, a chat model's messages, or the fields of an application that has several."""


def query_item(voter: Example) -> Item:
    if voter.query.turns:
        return voter.query.messages
    return voter.query.text if len(voter.query.fields) == 1 else voter.query.fields


def item_for(prompt: Prompt, system: System) -> Item:
    return prompt.messages(system.model_option("system")) if system.model_option("chat") else prompt.text


def items_for(voters: Sequence[Example], system: System) -> dict[str, Item]:
    """Each different one, under a key. Those that calibrate are among them."""
    if not system.can("prompt"):
        return {digest(voter.query.fields): query_item(voter) for voter in voters}
    calibrate = system.model_option("calibrate")
    questions = [question for voter in voters for question in questions_for(voter, calibrate)]
    return {question.prompt.text: item_for(question.prompt, system) for question in questions}


def results_of(ask: Ask, items: Mapping[str, Item]) -> dict[str, Any]:
    """`ask` is called once, and what it raises goes to the caller as it is."""
    given = ask(list(items.values()))
    results = [] if isinstance(given, str | Mapping | None) else list(given)
    if len(results) != len(items):
        raise UserError("`ask` takes a list of prompts, and must give a list with one result for each")
    return dict(zip(items, results, strict=True))


def predictions_from(
    results: Mapping[str, Any], voters: Sequence[Example], system: System
) -> list[Prediction]:
    if not system.can("prompt"):
        return [_of_an_application(results[digest(voter.query.fields)], voter, system) for voter in voters]
    model = Function(
        lambda prompts: [results[prompt] for prompt in prompts], "`ask`", bool(system.model_option("chat"))
    )
    if system.can("labels") and not any(isinstance(result, str | None) for result in results.values()):
        return InContext(model, system.model_option("calibrate"))(voters)
    if system.model_option("calibrate"):
        raise UserError("this guard calibrates, so `ask` must give probabilities, and it gave text")
    return Generation(model, reply_path=system.model_option("reply"))(voters)


def _of_an_application(result: Any, voter: Example, system: System) -> Prediction:
    """`ask` may give the application's whole result, or the answer that it has taken out of that."""
    path, refusals = system.model_option("reply"), system.model_option("refusal") or ()
    value = as_json(result, [*(voter.candidates or voter.task.kind.class_names), *refusals])
    said = prediction_for(value, voter, path, refusals)
    is_whole = isinstance(value, str) and ("{" in value or is_an_error(value))
    if said.unreadable and said.unreadable.cause == nothing_at(path) and not is_whole:
        return prediction_for(value, voter, None, refusals)
    return said
