"""What an application returns, as a prediction. The audit and the guard both read it here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import orjson
import regex

from icltools.core.errors import UserError
from icltools.data.answers.json_replies import NothingThere, value_at
from icltools.data.answers.reading import NO_ANSWER, Reply, as_prediction, is_an_error, read
from icltools.data.ingest.fields import as_text, plain
from icltools.data.ingest.labels import FASTTEXT, label_mapping, whole_number
from icltools.data.tasks.example import Example, Prediction, Unreadable

TRUTH_WORDS = {"true": ("true", "1", "yes"), "false": ("false", "0", "no")}
IDENTIFIER = regex.compile(r"\p{L}[\w]*(?:[./:+-]+\w+)*")
TITLE = regex.compile(r"\p{Lu}\w+(?: \p{Lu}\w+){1,3}")
FILLERS = ("probably", "likely", "clearly", "definitely", "team", "department", "class", "category", "label")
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
        if any(plain(_as_written(error)) not in map(plain, refusals) for error in _errors_in(result)):
            return Prediction(
                None, unreadable=Unreadable(_as_written(result), "it has an error, and no answer")
            )
        return Prediction(None)
    if isinstance(value, dict) and (prediction := _from_probabilities(value, example, refusals)):
        return prediction
    if isinstance(value, dict | list):
        cause = "it is JSON; give the path of the answer as --reply"
        return Prediction(None, unreadable=Unreadable(_as_written(value), cause))
    return _from_text(as_text("reply", value).removeprefix(FASTTEXT), example, refusals)


def nothing_at(path: str | None) -> str:
    return f"it has nothing at {path}"


def _errors_in(result: Any) -> Iterator[Any]:
    for key, value in result.items() if isinstance(result, dict) else ():
        if value and (key in ("error", "errors") or (key, value) == ("status", "error")):
            yield value
        else:
            yield from _errors_in(value)


def _as_written(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _from_text(text: str, example: Example, refusals: Sequence[str]) -> Prediction:
    if plain(text) in map(plain, refusals):
        return Prediction(None)
    if label := _label_for(text, example):
        return Prediction(label)
    reply = Reply(text, message=True)
    answer = read(reply, example)
    if isinstance(answer, str) and _is_a_longer_name(text, answer, example):
        answer = Unreadable(text, NO_ANSWER)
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
    return bool(IDENTIFIER.fullmatch(text) or TITLE.fullmatch(text))


def _is_a_longer_name(text: str, label: str, example: Example) -> bool:
    """Whether a reply is the class with one more word, as `billing fraud` is. That is no sentence."""
    others = regex.fullmatch(r"(\w+) \L<name>|\L<name> (\w+)", plain(text), name=[plain(label)])
    return bool(example.task.classes and others and (others[1] or others[2]) not in FILLERS)


def _from_probabilities(
    mapping: Mapping[str, Any], example: Example, refusals: Sequence[str]
) -> Prediction | None:
    """For a mapping that has nothing but probabilities. Beside the table's classes it may have others."""
    by_name = {plain(key): share for key, share in mapping.items()}
    labels = [plain(label) for label in example.candidates]
    is_numbers = all(isinstance(share, Real) and not isinstance(share, bool) for share in mapping.values())
    has_labels = by_name.keys() <= set(labels) or len(by_name.keys() & labels) > 1
    if not (is_numbers and has_labels and any(by_name.values())):
        return None
    if not all(0 <= share <= 1 for share in by_name.values()):
        return None
    if plain(likeliest := max(mapping, key=mapping.__getitem__)) not in labels:
        is_refusal = plain(likeliest) in map(plain, refusals)
        return Prediction(None) if is_refusal else Prediction(likeliest, is_unlisted=True)
    return Prediction.of(example.candidates, [float(by_name.get(label, 0)) for label in labels], tokens=0)
