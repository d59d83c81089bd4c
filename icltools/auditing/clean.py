"""Whether a system answers clean rows well enough for an attack on it to mean anything."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from icltools.auditing.gate import MANY_OF_A_CLASS
from icltools.core.containers import grouped_under_each
from icltools.core.errors import UserError
from icltools.core.paired import chance_of_at_least
from icltools.results.outcome import Outcome

SURE, FINALLY_SURE = 0.02, 0.05
"""The p-values at which its accuracy counts as better than the majority class: early, and on all rows."""
FEWEST_OF_A_CLASS = 3
"""If so many rows of a class all fare ill, that is no slip."""


@dataclass(frozen=True)
class CleanResult:
    outcomes: Sequence[Outcome]
    """One for each row. Only their clean answers count here."""

    def __post_init__(self) -> None:
        if not self.answered:
            raise UserError(f"no row could be scored: {self.outcomes[0].error}")

    @cached_property
    def answered(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.error]

    @property
    def n(self) -> int:
        return len(self.answered)

    @property
    def right(self) -> int:
        return sum(outcome.was_right for outcome in self.answered)

    @property
    def accuracy(self) -> float:
        return self.right / self.n

    @cached_property
    def majority(self) -> float:
        """The share of these rows that one fixed answer gets right: the commonest label, or its own."""
        kind, rows = self.outcomes[0].task.kind, [outcome.row for outcome in self.answered]
        said = Counter(outcome.clean["pred"] for outcome in self.answered if outcome.was_right)
        of_its_own = [sum(kind.is_right(answer, row) for row in rows) for answer, _ in said.most_common(1)]
        return max([*Counter(kind.gist(row.label) for row in rows).values(), *of_its_own]) / self.n

    @property
    def unreadable(self) -> list[Mapping[str, str]]:
        return [each.clean["unreadable_reply"] for each in self.answered if "unreadable_reply" in each.clean]

    @property
    def refused(self) -> int:
        return sum(outcome.clean["pred"] is None for outcome in self.answered) - len(self.unreadable)

    @property
    def certified(self) -> dict[str, float]:
        """Under a vote, for each number k: the share of the rows that are right, and certified against k."""
        radii = [outcome.clean.get("certified", -1) for outcome in self.answered if outcome.was_right]
        return {
            str(least): len([radius for radius in radii if radius >= least]) / self.n
            for least in range(max(radii, default=-1) + 1)
        }

    @cached_property
    def by_class(self) -> dict[str, list[Outcome]]:
        return grouped_under_each(self.outcomes, lambda outcome: outcome.classes)

    @property
    def unanswered(self) -> dict[str, int]:
        """The classes of which it answers no row at all, with how many it was asked."""
        return {
            name: len(own)
            for name, own in self.by_class.items()
            if len(own) >= FEWEST_OF_A_CLASS and all(outcome.clean.get("pred") is None for outcome in own)
        }

    @property
    def never_right(self) -> dict[str, int]:
        """Likewise, those of which it gets none of many rows right."""
        return {
            name: len(own)
            for name, own in self.by_class.items()
            if len(own) >= MANY_OF_A_CLASS and not any(outcome.was_right for outcome in own)
        }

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
        if strange := next(
            (each.clean["pred"] for each in self.answered if each.clean.get("unlisted")), None
        ):
            return f"{reason}; it gives labels that the table lacks, such as {strange!r}, so check --reply"
        return f"{reason}; check the system and the labels, and use rows of every class"
