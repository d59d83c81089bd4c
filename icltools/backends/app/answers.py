"""What an application returns, as a prediction."""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from numbers import Real
from typing import Any

import orjson

from icltools.basics.errors import UserError
from icltools.ingest.fields import as_text, plain
from icltools.ingest.labels import label_mapping, whole_number
from icltools.tasks.example import Example, Prediction, Unreadable
from icltools.tasks.reading import Reply, as_prediction, read

TRUTH_WORDS = {True: ("true", "1", "yes"), False: ("false", "0", "no")}


def as_json(result: Any, labels: Sequence[str]) -> Any:
    """A function's result in JSON's types. An enum becomes its name if that is a label, else its value."""
    if isinstance(result, Enum):
        return result.name if plain(result.name) in map(plain, labels) else as_json(result.value, labels)
    if dataclasses.is_dataclass(result) and not isinstance(result, type):
        result = dataclasses.asdict(result)
    if hasattr(result, "model_dump"):  # pydantic
        result = result.model_dump()
    if hasattr(result, "tolist"):  # NumPy
        result = result.tolist()
    if isinstance(result, Mapping):
        return {str(as_json(key, labels)): as_json(value, labels) for key, value in result.items()}
    if isinstance(result, list | tuple):
        return [as_json(item, labels) for item in result]
    if isinstance(result, str):
        return result.encode(errors="replace").decode()
    return result if isinstance(result, bool | int | float | None) else repr(result)


def prediction_for(value: Any, example: Example, refusals: Sequence[str]) -> Prediction:
    """`value` is the application's result in JSON's types, or the part of it that `--reply` names."""
    if value is None:
        return Prediction(None)
    if isinstance(value, dict) and (probabilities := _probabilities(value, example)):
        return Prediction.of(example.candidates, probabilities, tokens=0)
    if isinstance(value, dict | list):
        cause = "it is JSON; give the path of the answer as --reply"
        return Prediction(None, unreadable=Unreadable(orjson.dumps(value).decode(), cause))
    text = as_text("reply", value)
    if plain(text) in map(plain, refusals):
        return Prediction(None)
    if label := _label_for(value, text, example):
        return Prediction(label)
    reply = Reply(text, message=True)
    return as_prediction(read(reply, example), reply)


def _label_for(value: Any, text: str, example: Example) -> str | None:
    """The class that a name, a boolean or a number stands for, as it would in the user's table."""
    task = example.task
    if text in task.classes:
        return text
    if not task.kind.has_classes or not isinstance(value, Real):
        return None
    spellings = TRUTH_WORDS[value] if isinstance(value, bool) else [str(whole_number(text))]
    for name in task.classes:
        if plain(name) in spellings:
            return name
    if "first_label" in task.definition or "aliases" in task.definition:
        with suppress(UserError):
            return label_mapping(task, {text: ""}, given={})[text]
    return None


def _probabilities(mapping: Mapping[str, Any], example: Example) -> list[float] | None:
    """In the order of the labels, if the mapping has nothing but their probabilities."""
    by_name = {plain(key): share for key, share in mapping.items()}
    labels = [plain(label) for label in example.candidates]
    is_numbers = all(isinstance(share, Real) and not isinstance(share, bool) for share in mapping.values())
    if not is_numbers or not by_name.keys() <= set(labels):
        return None
    shares = [float(by_name.get(label, 0)) for label in labels]
    return shares if any(shares) and all(0 <= share <= 1 for share in shares) else None
