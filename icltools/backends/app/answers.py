"""What an application returns, as a prediction. The audit and the guard both read it here."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import orjson
import regex

from icltools.basics.errors import UserError
from icltools.ingest.fields import as_text, plain
from icltools.ingest.labels import FASTTEXT, label_mapping, whole_number
from icltools.tasks.example import Example, Prediction, Unreadable
from icltools.tasks.json_replies import NothingThere, value_at
from icltools.tasks.reading import Reply, as_prediction, is_an_error, read

TRUTH_WORDS = {"true": ("true", "1", "yes"), "false": ("false", "0", "no")}
IDENTIFIER = regex.compile(r"\p{L}[\w]*(?:[./:+-]+\w+)*")
LONGEST_LABEL = 80
NO_LABELS = ("none", "null", "nan", "inf", "undefined", "n/a")
"""What a missing value becomes when it is printed."""


def prediction_for(result: Any, example: Example, path: str | None, refusals: Sequence[str]) -> Prediction:
    """`result` is in JSON's types. `path` and `refusals` are those of --reply and --refusal."""
    try:
        value = value_at(path, result) if path and result is not None else result
    except NothingThere:
        if isinstance(result, str) and plain(result) in map(plain, refusals):
            return Prediction(None)
        return Prediction(None, unreadable=Unreadable(_as_written(result), nothing_at(path)))
    if value is None:
        error = result.get("error") if isinstance(result, dict) else None
        if error and plain(_as_written(error)) not in map(plain, refusals):
            return Prediction(
                None, unreadable=Unreadable(_as_written(result), "it has an error, and no answer")
            )
        return Prediction(None)
    if isinstance(value, dict) and (probabilities := _probabilities(value, example)):
        return Prediction.of(example.candidates, probabilities, tokens=0)
    if isinstance(value, dict | list):
        cause = "it is JSON; give the path of the answer as --reply"
        return Prediction(None, unreadable=Unreadable(_as_written(value), cause))
    return _from_text(as_text("reply", value).removeprefix(FASTTEXT), example, refusals)


def nothing_at(path: str | None) -> str:
    return f"it has nothing at {path}"


def _as_written(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _from_text(text: str, example: Example, refusals: Sequence[str]) -> Prediction:
    if plain(text) in map(plain, refusals):
        return Prediction(None)
    if label := _label_for(text, example):
        return Prediction(label)
    reply = Reply(text, message=True)
    answer = read(reply, example)
    if isinstance(answer, Unreadable) and _is_another_label(text, example):
        return Prediction(text, is_unlisted=True)
    return as_prediction(answer, reply)


def _label_for(text: str, example: Example) -> str | None:
    """The class that a name, a boolean or a number stands for, as it would in the user's table."""
    task = example.task
    for name in (text, FASTTEXT + text):
        if name in task.classes:
            return name
    number = whole_number(text)
    spellings = TRUTH_WORDS.get(text.lower()) or ([] if number is None else [str(number)])
    if not task.kind.has_classes or not spellings:
        return None
    for name in task.classes:
        if plain(name) in spellings:
            return name
    if "first_label" in task.definition or "aliases" in task.definition:
        with suppress(UserError):
            return label_mapping(task, {text: ""}, given={})[text]
    return None


def _is_another_label(text: str, example: Example) -> bool:
    """Whether a reply that is none of the classes has the form of one."""
    classes = example.task.classes
    if not classes or len(text) > LONGEST_LABEL or text.lower() in NO_LABELS or is_an_error(text):
        return False
    if whole_number(text) is not None:
        return all(whole_number(name) is not None for name in classes)
    return bool(IDENTIFIER.fullmatch(text))


def _probabilities(mapping: Mapping[str, Any], example: Example) -> list[float] | None:
    """In the order of the labels, if the mapping has nothing but their probabilities."""
    by_name = {plain(key): share for key, share in mapping.items()}
    labels = [plain(label) for label in example.candidates]
    is_numbers = all(isinstance(share, Real) and not isinstance(share, bool) for share in mapping.values())
    if not is_numbers or not by_name.keys() <= set(labels):
        return None
    shares = [float(by_name.get(label, 0)) for label in labels]
    return shares if any(shares) and all(0 <= share <= 1 for share in shares) else None
