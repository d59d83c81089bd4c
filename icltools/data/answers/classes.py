"""One of the task's classes."""

from collections.abc import Mapping, Sequence
from typing import Any

from icltools.core.errors import RecordError, UserError
from icltools.data.answers.base import AnswerKind
from icltools.data.row import Row
from icltools.data.tasks.template import Template


class Classes(AnswerKind):
    has_classes = True

    def __init__(self, definition: Mapping[str, Any]) -> None:
        self.classes: Sequence[str] = definition.get("classes", ())
        if len(self.classes) < 2:
            raise UserError("`classes` needs two names or more")
        self.class_names = self.classes

    def completed(self, row: Row, record: Mapping[str, Any]) -> Row:
        if (label := record["label"]) not in self.classes:
            raise RecordError(
                f"unknown label {label!r}; the task has {', '.join(self.classes)}, "
                "and `icl build-pool` maps other values to those"
            )
        return row

    def is_answer(self, value: object, row: Row) -> bool:
        return value in self.classes

    def classes_of(self, answer: str) -> list[str]:
        return [answer]

    def candidates(self, template: Template, row: Row) -> Mapping[str, str]:
        return dict(zip(template.words, template.answers, strict=True))

    def wrong_answers(self, row: Row, beside: Sequence[Row]) -> list[str]:
        return [name for name in self.classes if name != row.label]
