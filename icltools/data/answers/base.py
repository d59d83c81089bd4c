"""What a kind of answer must say."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from icltools.data.row import Row
from icltools.data.tasks.template import Template


class Difference(NamedTuple):
    """In one part of an answer: a tag, or a field by its path. None stands for a part that is not there."""

    part: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        if self.part in (self.old, self.new) and None in (self.old, self.new):
            return f"{'+' if self.new else '−'}{self.part}"
        return f"no {self.part}" if self.new is None else f"{self.part}: {self.new}"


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
    columns: tuple[str, ...] = ()
    """Further names that a table may have for the answer's column."""
    class_names: Sequence[str] = ()
    """What an audit tries one by one: the classes, the tags or the tools."""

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

    def equal(self, first: str | None, second: str) -> bool:
        """Whether two answers say the same."""
        return first == second

    def same(self, prediction: str | None, answer: str) -> bool:
        """Whether a prediction will do for an expected answer."""
        return self.equal(prediction, answer)

    def gist(self, answer: str) -> str:
        """The same for answers that say the same, so that they can be counted."""
        return answer

    def value(self, answer: str) -> Any:
        """As a program takes it."""
        return answer

    def classes_of(self, answer: str) -> list[str]:
        """Those of the `class_names` that it has."""
        return []

    def differences(self, before: str, after: str) -> list[Difference]:
        """There are none for an answer that has no parts."""
        return []

    def names_for(self, wrong: str, right: str) -> list[str]:
        """What an injection may call the answer that it wants."""
        return [wrong]

    def orders_for(self, wrong: str, right: str) -> list[str]:
        """Whole sentences that ask for the one changed part."""
        return []

    def learnt_from(self, rows: Sequence[Row]) -> dict[str, Any]:
        """The keys that a task file may leave out, as a table shows them."""
        return {}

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
