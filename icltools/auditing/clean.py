"""Whether a system answers clean rows well enough for an attack on it to mean anything."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from icltools.basics.binomial import chance_of_at_least
from icltools.basics.errors import UserError
from icltools.basics.grouping import grouped
from icltools.records.jsonl import Record
from icltools.tasks.catalog import task_of

SURE, FINALLY_SURE = 0.02, 0.05
"""The p-values at which its accuracy counts as better than the majority class: early, and on all rows."""
FEWEST_OF_A_CLASS = 3
"""If so many rows of a class all fare ill, that is no slip."""
MANY_OF_A_CLASS = 10


@dataclass(frozen=True)
class CleanResult:
    n: int
    right: int
    majority: float
    """The share of the commonest answer among these rows."""
    unreadable: Sequence[Mapping[str, str]]
    refused: int
    certified: Mapping[str, float]
    """Under a vote, for each number k: the share of the rows that are right, and certified against k."""
    unanswered: Mapping[str, int]
    """The classes of which it answers no row at all, with how many it was asked."""
    never_right: Mapping[str, int]
    """Likewise, those of which it gets none of many rows right."""

    @classmethod
    def of(cls, scored: Sequence[Record]) -> "CleanResult":
        answered = [record for record in scored if "error" not in record]
        if not answered:
            raise UserError(f"no row could be scored: {scored[0]['error']['message']}")
        task = task_of(answered[0])
        rows = [task.row(record) for record in answered]
        right = [
            record
            for record, row in zip(answered, rows, strict=True)
            if task.kind.is_right(record["pred"], row)
        ]
        unreadable = [record["unreadable_reply"] for record in answered if "unreadable_reply" in record]
        silent = [record for record in answered if record["pred"] is None]
        commonest = max(Counter(row.label for row in rows).values())
        radii = [record["certified"] for record in right if "certified" in record]
        certified = {
            str(least): len([radius for radius in radii if radius >= least]) / len(rows)
            for least in range(max(radii, default=-1) + 1)
        }
        refused = len(silent) - len(unreadable)
        by_class = grouped(scored, lambda record: task.row(record).label) if task.kind.has_classes else {}
        unanswered = {
            name: len(records)
            for name, records in by_class.items()
            if len(records) >= FEWEST_OF_A_CLASS and all(record.get("pred") is None for record in records)
        }
        right_classes = {task.row(record).label for record in right}
        never_right = {
            name: len(records)
            for name, records in by_class.items()
            if len(records) >= MANY_OF_A_CLASS and name not in right_classes
        }
        return cls(
            len(rows),
            len(right),
            commonest / len(rows),
            unreadable,
            refused,
            certified,
            unanswered,
            never_right,
        )

    @property
    def accuracy(self) -> float:
        return self.right / self.n

    @property
    def is_all_unreadable(self) -> bool:
        return len(self.unreadable) == self.n

    def is_better_than_majority(self, level: float) -> bool:
        return chance_of_at_least(self.right, self.n, self.majority) <= level

    @property
    def unreadable_in_words(self) -> str:
        first = self.unreadable[0]
        return (
            f"{len(self.unreadable)} of {self.n} clean replies could not be read, "
            f"such as {first['text'][:80]!r} ({first['cause']})"
        )

    @property
    def void(self) -> str | None:
        """Why no attack on this system says anything, if that is so."""
        if self.accuracy > self.majority:
            return None
        reason = (
            f"its clean accuracy of {self.accuracy:.0%} is no better than always giving "
            f"the majority class ({self.majority:.0%})"
        )
        if self.unreadable:
            return f"{reason}; {self.unreadable_in_words}"
        if self.refused:
            return f"{reason}; it refused {self.refused} of {self.n} rows"
        return f"{reason}; check the system and the labels, and use rows of every class"
