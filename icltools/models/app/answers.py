"""What an application returns, as a prediction. The audit and the guard both read it here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import orjson
import regex

from icltools.core.containers import as_list
from icltools.core.errors import UserError
from icltools.data.answers import Structured
from icltools.data.answers.calls import NAME, calls_of, is_declined
from icltools.data.answers.error_texts import is_an_error
from icltools.data.answers.json_replies import NothingThere, value_at
from icltools.data.answers.reading import NO_ANSWER, Reply, as_prediction, read
from icltools.data.answers.structured import NoAnswer
from icltools.data.ingest.fields import as_text
from icltools.data.ingest.labels import FASTTEXT, label_mapping, whole_number
from icltools.data.tasks.example import Example, Prediction, Unreadable
from icltools.data.tasks.template import after_thought
from icltools.data.text import plain

EVENTS = "events of a stream"
"""The one key of a streamed reply."""
TRUTH_WORDS = {"true": ("true", "1", "yes"), "false": ("false", "0", "no")}
IDENTIFIER = regex.compile(r"\p{L}[\w]*(?:[./:+-]+\w+)*")
TITLE = regex.compile(r"\p{Lu}\w+(?: \p{Lu}\w+){1,3}")
FILLERS = ("probably", "likely", "clearly", "definitely", "team", "department", "class", "category", "label")
LONGEST_LABEL = 80
NO_LABELS = ("none", "null", "nan", "inf", "undefined", "n/a")
"""What a missing value becomes when it is printed."""


def prediction_for(result: Any, example: Example, path: str | None, refusals: Sequence[str]) -> Prediction:
    """`result` is in JSON's types. `path` and `refusals` are those of --reply and --refusal."""
    is_a_stream = isinstance(result, dict) and result.keys() == {EVENTS}
    if is_a_stream and any(any(_errors_in(event)) for event in result[EVENTS]):
        return Prediction(None, unreadable=Unreadable(_as_written(result), "its stream has an error"))
    try:
        if is_a_stream:
            value = _joined(result[EVENTS], path)
        else:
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
    if isinstance(kind := example.task.kind, Structured):
        return _with_parts(value, kind, example, refusals)
    if isinstance(value, dict) and (prediction := _from_probabilities(value, example, refusals)):
        return prediction
    if isinstance(value, dict | list):
        cause = "it is JSON; give the path of the answer as --reply"
        return Prediction(None, unreadable=Unreadable(_as_written(value), cause))
    return _from_text(as_text("reply", value).removeprefix(FASTTEXT), example, refusals)


def _joined(events: Sequence[Any], path: str | None) -> Any:
    """What the events have at the path. Texts are joined, and so are lists."""
    if events and not path and all(isinstance(event, str) for event in events):
        return "".join(events)
    pieces = []
    for event in events:
        with suppress(NothingThere):
            pieces.append(value_at(path, event) if path else event)
    if not pieces:
        raise NothingThere
    said = [piece for piece in pieces if piece is not None]
    if len(said) < 2:
        return said[0] if said else None
    if all(isinstance(piece, str) for piece in said):
        return "".join(said)
    return [item for piece in said for item in as_list(piece)]


def _with_parts(value: Any, kind: Structured, example: Example, refusals: Sequence[str]) -> Prediction:
    """A refusal may be a text, or the one tag or tool of an answer."""
    try:
        if is_declined(value) or (isinstance(value, str) and plain(value) in map(plain, refusals)):
            return Prediction(None)
        answer = kind.text_of(after_thought(value) if isinstance(value, str) else value)
        said = kind.value(answer)
        if _is_a_failure(said) and not _is_a_failure(kind.value(example.query.label)):
            raise NoAnswer("it is an error, and no answer")
    except NoAnswer as cause:
        return Prediction(None, unreadable=Unreadable(_as_written(value), str(cause)))
    names = [call[NAME] for call in calls_of(said)] or (said if isinstance(said, list) else [])
    is_refusal = len(names) == 1 and plain(str(names[0])) in map(plain, refusals)
    return Prediction(None if is_refusal else answer)


def _is_a_failure(value: Any) -> bool:
    """One word, such as "unauthorized", may be a class."""
    if isinstance(value, str):
        return " " in value and is_an_error(value[:LONGEST_LABEL])
    return not calls_of(value) and any(_errors_in(value))


def nothing_at(path: str | None) -> str:
    return f"it has nothing at {path}" if path else "its stream is empty"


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
