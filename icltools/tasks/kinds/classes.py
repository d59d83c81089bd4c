"""One of the task's classes."""

from collections.abc import Mapping, Sequence

from icltools.errors import UserError
from icltools.records.row import Row
from icltools.records.rules import rules
from icltools.tasks.template import Template, overlap


class Classes:
    key, needs, metric, has_classes = "label", "probabilities", "accuracy", True

    def check_classes(self, classes: Sequence[str]) -> None:
        if len(classes) < 2:
            raise UserError("`classes` needs two names or more")

    def is_answer(self, value: object, classes: Sequence[str]) -> bool:
        return value in classes

    def is_right(self, prediction: str | None, gold: str) -> bool:
        return prediction == gold

    def candidates(self, template: Template, query: Row) -> Mapping[str, str]:
        return dict(zip(template.words, template.answers, strict=True))

    def rules(self, template: Template) -> dict[str, int]:
        return rules(labels_rule=overlap(template.answers))
