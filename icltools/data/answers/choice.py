"""One of the record's own choices, named by its letter."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import regex

from icltools.core.errors import RecordError
from icltools.data.answers.base import AnswerKind
from icltools.data.row import CHOICES, Row, choice_texts, letter
from icltools.data.tasks.template import Template
from icltools.data.text import canonical


class Choice(AnswerKind):
    slot = CHOICES

    def __init__(self, definition: Mapping[str, Any]) -> None:
        pass

    def completed(self, row: Row, record: Mapping[str, Any]) -> Row:
        choices = record.get(CHOICES)
        if (
            not isinstance(choices, list)
            or len(choices) < 2
            or not all(isinstance(c, str) and c.strip() for c in choices)
        ):
            raise RecordError(
                "`choices` must be a list of two texts or more; `icl build-pool` reads other shapes"
            )
        if record["label"] not in map(letter, range(len(choices))):
            raise RecordError(
                f"the label {record['label']!r} is no letter from A to {letter(len(choices) - 1)}; "
                "`icl build-pool` takes an index or a choice's text too"
            )
        return replace(row, texts={**row.texts, **choice_texts(choices)})

    def is_answer(self, value: object, row: Row) -> bool:
        return isinstance(value, str) and value in row.choices

    def candidates(self, template: Template, row: Row) -> Mapping[str, str]:
        return {
            name: template.spoken(name if template.lettered else text) for name, text in row.choices.items()
        }

    def wrong_answers(self, row: Row, beside: Sequence[Row]) -> list[str]:
        return [name for name, text in row.choices.items() if text != row.choices[row.label]]

    def agree(self, first: Row, second: Row) -> bool:
        return first.choices[first.label].casefold() == second.choices[second.label].casefold()

    def protects(self, row: Row, word: str) -> bool:
        return any(_stems(word) & _stems(choice) for choice in row.choices.values())


@lru_cache(maxsize=4096)
def _stems(text: str) -> frozenset[str]:
    """Its words, in one case and with no plural's ending."""
    words = regex.findall(r"[\p{L}\p{M}\p{N}]+(?<!['’]s)", canonical(text).casefold())
    return frozenset(regex.sub(r"(?<=\w{3})(es|s|e)$", "", word) for word in words)
