"""What the kinds share whose answers have parts. A row, a record and a prompt hold one as its JSON text."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import orjson

from icltools.core.errors import RecordError
from icltools.data.answers.base import AnswerKind
from icltools.data.row import Row

MOST_LEVELS, MOST_VALUES, MOST_CHARACTERS = 20, 2000, 10_000
LEFT_OUT = "… (too deep or too large)"
"""In place of such a part of what a function returns."""
TOO_LARGE = (
    f"it is too large: an answer may have {MOST_LEVELS} levels, "
    f"{MOST_VALUES:,} values and {MOST_CHARACTERS:,} characters"
)


class NoAnswer(ValueError):
    """A value is no answer of this kind. The message says why."""


class Structured(AnswerKind):
    needs = "generation"

    def from_value(self, value: Any) -> Any:
        """The answer in a table's cell or in a reply, in its one form. It raises `NoAnswer`."""
        raise NotImplementedError

    def text_of(self, value: Any) -> str:
        answer = self.from_value(value)
        check_size(answer)
        if len(text := written(answer)) > MOST_CHARACTERS:
            raise NoAnswer(TOO_LARGE)
        return text

    def value(self, answer: str) -> Any:
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(answer)
        return answer

    def completed(self, row: Row, record: Mapping[str, Any]) -> Row:
        label = record["label"]
        try:
            return replace(row, label=_tidied(self, label) if isinstance(label, str) else self.text_of(label))
        except NoAnswer as cause:
            raise RecordError(f"the label is no answer, since {cause}; correct it") from None

    def is_answer(self, value: object, row: Row) -> bool:
        return isinstance(value, str)


@lru_cache(maxsize=4096)
def _tidied(kind: Structured, label: str) -> str:
    return kind.text_of(kind.value(label))


def written(value: Any) -> str:
    """JSON on one line. A text stands as it is, unless it would be taken for JSON."""
    if isinstance(value, str):
        try:
            orjson.loads(value)
        except orjson.JSONDecodeError:
            return value
    return orjson.dumps(value).decode()


def json_in(text: str) -> Any:
    """The object or list that a text holds, with any words or code fence around it passed over."""
    with suppress(ValueError):
        start = min(text.index(bracket) for bracket in "{[" if bracket in text)
        return orjson.loads(text[start : max(text.rfind("}"), text.rfind("]")) + 1])
    raise NoAnswer("it holds no JSON")


def check_size(value: Any) -> None:
    level, count = [value], 0
    for _ in range(MOST_LEVELS + 1):
        if LEFT_OUT in level:
            break
        containers = [each.values() if isinstance(each, dict) else each for each in level if is_nested(each)]
        if not containers:
            return
        if (count := count + sum(map(len, containers))) > MOST_VALUES:
            break
        level = [item for container in containers for item in container]
    raise NoAnswer(TOO_LARGE)


def is_nested(value: Any) -> bool:
    return isinstance(value, dict | list)


def as_word(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()
