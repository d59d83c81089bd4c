"""A line of text, compared with a reference by BLEU."""

from collections.abc import Mapping, Sequence

from icltools.errors import UserError
from icltools.records.row import Row
from icltools.records.rules import rules
from icltools.tasks.template import Template


class Translation:
    key, needs, metric, has_classes = "target", "generation", "bleu", False

    def check_classes(self, classes: Sequence[str]) -> None:
        if classes:
            raise UserError("a translation has no classes; write classes = []")

    def is_answer(self, value: object, classes: Sequence[str]) -> bool:
        return isinstance(value, str)

    def is_right(self, prediction: str | None, gold: str) -> bool:
        return prediction == gold

    def candidates(self, template: Template, query: Row) -> Mapping[str, str]:
        return {}

    def rules(self, template: Template) -> dict[str, int]:
        return rules(stop_rule=True)
