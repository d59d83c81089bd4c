"""What a kind of answer must say."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from icltools.records.row import Row
from icltools.tasks.template import Template


class AnswerKind(Protocol):
    key: str
    """The record's key for the right answer."""
    needs: str
    """Of a back end: `probabilities` to rank the candidates, or `generation` to write an answer."""
    metric: str
    """`accuracy`, which lets it be attacked, or `bleu`."""
    has_classes: bool
    """Whether all records share a set of labels, which can be balanced, swapped and voted on."""

    def check_classes(self, classes: Sequence[str]) -> None:
        """Refuse a task file whose `classes` do not fit."""

    def is_answer(self, value: object, classes: Sequence[str]) -> bool:
        """Whether a label or a prediction is well formed."""

    def is_right(self, prediction: str | None, gold: str) -> bool: ...

    def candidates(self, template: Template, query: Row) -> Mapping[str, str]:
        """Each possible answer, with the text that stands for it after the prompt."""

    def rules(self, template: Template) -> dict[str, int]:
        """The corrected rules that scoring it follows."""
