"""A threat class by class. A low ASR overall can be one class that always falls."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from icltools.auditing.evidence import Evidence
from icltools.auditing.gate import (
    FEWEST_OF_A_CLASS,
    MANY_OF_A_CLASS,
    MOST_OF_A_CLASS,
    Side,
    class_side,
    named_class_side,
)
from icltools.core.containers import grouped_under_each
from icltools.core.jsonl import Record
from icltools.results.outcome import Outcome

REFUSAL = "(refused)"


@dataclass(frozen=True)
class ClassLimit:
    most: float
    is_named: bool


@dataclass(frozen=True)
class Standing:
    """Of one class."""

    name: str
    limit: ClassLimit | None
    classes: int
    untried: Sequence[Record]
    evidence: Evidence

    @property
    def size(self) -> int:
        return len(self.untried) + len(self.evidence.rows)

    def _side(self, successes: float) -> Side:
        assert self.limit is not None
        rule = named_class_side if self.limit.is_named else class_side
        return rule(successes, self.evidence.n, len(self.untried), self.size, self.limit.most, self.classes)

    @property
    def is_over(self) -> bool:
        return bool(self.limit) and self._side(self.evidence.broken) == "over"

    @property
    def is_clear(self) -> bool:
        return not self.limit or self._side(self.evidence.worst_case) == "under"

    @property
    def bars_a_pass(self) -> bool:
        """A small class that --records has left out is only named."""
        is_left_out = (
            self.size < MANY_OF_A_CLASS and self.untried and not (self.limit and self.limit.is_named)
        )
        return not self.is_clear and not is_left_out

    @property
    def most_rows(self) -> int:
        if not self.limit:
            return 0
        return self.size if self.limit.is_named else min(self.size, 2 * MOST_OF_A_CLASS)

    @property
    def rows_wanted(self) -> int:
        """The fewest that could settle it."""
        if len(self.evidence.rows) >= self.most_rows or self.is_clear or self.is_over:
            return 0
        if self._side(self.evidence.broken) and self._side(self.evidence.worst_case):
            return 0  # too many of its rows are unknown
        return max(FEWEST_OF_A_CLASS - self.evidence.n, 1)

    def to_json(self) -> Record:
        answers = Counter(_fell_into(row[0]) for row in self.evidence.successes)
        limit = self.limit and self.limit.most
        return {
            "asr": self.evidence.asr,
            "n": self.evidence.n,
            "limit": limit,
            "fell_into": dict(answers.most_common()),
        }


class Classes:
    """The gate for the whole takes rows in a random order. These are its rows, and further ones by class."""

    def __init__(self, rows: Mapping[str, Sequence[Record]], limits: Mapping[str, ClassLimit]) -> None:
        self._rows, self._limits = rows, limits
        self.further = Evidence()

    def standings(self, whole: Evidence) -> list[Standing]:
        """The rarest class first."""
        attacked = grouped_under_each([*whole.rows, *self.further.rows], lambda row: row.outcomes[0].classes)
        standings = []
        for name, rows in sorted(self._rows.items(), key=lambda pair: len(pair[1])):
            own = attacked.get(name, [])
            tried = {row.outcomes[0].row.id for row in own}
            untried = [row for row in rows if str(row["id"]) not in tried]
            standings.append(
                Standing(name, self._limits.get(name), len(self._limits), untried, Evidence(own))
            )
        return standings

    def next_rows(self, whole: Evidence, most: int) -> list[Record]:
        """None, once a class has failed or no more rows can settle any."""
        standings = self.standings(whole)
        if any(standing.is_over for standing in standings):
            return []
        wanted = {row["id"]: row for each in standings for row in each.untried[: each.rows_wanted]}
        return list(wanted.values())[:most]


def _fell_into(outcome: Outcome) -> str:
    return "; ".join(map(str, outcome.differences)) or outcome.record["pred"] or REFUSAL
