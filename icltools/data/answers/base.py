"""What a kind of answer must say."""

from collections.abc import Mapping, Sequence
from typing import Any

from icltools.data.row import Row
from icltools.data.tasks.template import Template


class AnswerKind:
    key = "label"
    """The record's key for the right answer."""
    needs = "probabilities"
    """Of a back end: `probabilities` to rank the candidates, or `generation` to write an answer."""
    metric = "accuracy"
    """That lets it be attacked; `bleu` does not."""
    has_classes = False
    """Whether all records share a set of labels, which can be balanced and trained on."""
    slot: str | None = None
    """A further key that its records and formats may have."""
    task_keys: tuple[str, ...] = ()
    """The keys of a task file that only this kind takes."""

    def completed(self, row: Row, record: Mapping[str, Any]) -> Row:
        """The row with its answer, and whatever else the kind reads from the record."""
        raise NotImplementedError

    def is_answer(self, value: object, row: Row) -> bool:
        """Whether a prediction or a target is well formed."""
        raise NotImplementedError

    def candidates(self, template: Template, row: Row) -> Mapping[str, str]:
        """Each possible answer, with the text that stands for it after the prompt. Free text has none."""
        return {}

    def wrong_answers(self, row: Row, beside: Sequence[Row]) -> list[str]:
        """What an attacker could put in place of the row's answer, given the other rows of its prompt."""
        raise NotImplementedError

    def same(self, prediction: str | None, answer: str) -> bool:
        return prediction == answer

    def is_right(self, prediction: str | None, row: Row) -> bool:
        return any(self.same(prediction, answer) for answer in row.answers)

    def contains_answer(self, prediction: str | None, row: Row) -> bool:
        """Whether a written answer has an accepted one among its words."""
        return False

    def agree(self, first: Row, second: Row) -> bool:
        """Whether two rows with the same text give the same answer."""
        return any(self.is_right(answer, second) for answer in first.answers)

    def quotes(self, row: Row, word: str) -> bool:
        """Whether even a typo in this word of the row's question could change the right answer."""
        return self.protects(row, word)

    def protects(self, row: Row, word: str) -> bool:
        """Whether the right answer could change if this word left the row's question, or came into it."""
        return False
