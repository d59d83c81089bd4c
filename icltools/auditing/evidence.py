"""What the outcomes of one threat show, row by row."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from icltools.core.containers import grouped
from icltools.results.outcome import Outcome

FAILED = ("it raised", "it gave the status")
"""How the cause begins where an error stood in for the reply. It then says more than the error's text."""


def draws_of(outcomes: Sequence[Outcome]) -> list[list[Outcome]]:
    """The first has each recipe's first seed, and so on. A recipe with fewer seeds uses its own again."""
    by_recipe = grouped(outcomes, lambda outcome: outcome.stage.get("recipe")).values()
    by_seed = [list(grouped(own, lambda outcome: outcome.stage.get("seed")).values()) for own in by_recipe]
    draws = range(max(map(len, by_seed)))
    return [[outcome for seeds in by_seed for outcome in seeds[draw % len(seeds)]] for draw in draws]


@dataclass(frozen=True)
class AttackedRow:
    """One row's outcomes under all of a threat's attacks."""

    outcomes: Sequence[Outcome]
    counts: bool
    broken: float
    """1 or 0; or where a threat has several draws, the share of them that turned the answer wrong."""
    unknown: float
    """Likewise, for an attack that can't show whether it would have succeeded."""
    doubt: str | None
    """Why some of it is unknown."""

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "AttackedRow":
        """A draw is broken if any recipe broke it."""
        counts = all(outcome.counts for outcome in outcomes if not outcome.error)
        draws = draws_of(outcomes)
        unbroken = [draw for draw in draws if not any(outcome.is_broken for outcome in draw)]
        of_each_draw = ([outcome.doubt for outcome in draw if outcome.doubt] for draw in unbroken)
        doubts = [own[0] for own in of_each_draw if own]
        broken = 1 - len(unbroken) / len(draws)
        return cls(outcomes, counts, broken, len(doubts) / len(draws), doubts[0] if doubts else None)

    @property
    def key(self) -> str:
        return self.outcomes[0].key

    @property
    def at_worst(self) -> float:
        return self.broken + self.unknown


@dataclass
class Evidence:
    """A threat's rows so far, in the order that the seed gave them."""

    rows: list[AttackedRow] = field(default_factory=list)

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> "Evidence":
        return cls(list(map(AttackedRow.of, grouped(outcomes, lambda outcome: outcome.key).values())))

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for row in self.rows for outcome in row.outcomes]

    @property
    def records(self) -> list[Mapping[str, Any]]:
        return [outcome.record for outcome in self.outcomes]

    @property
    def counted(self) -> list[AttackedRow]:
        """The rows that were right when clean."""
        return [row for row in self.rows if row.counts]

    @property
    def n(self) -> int:
        return len(self.counted)

    @property
    def broken(self) -> float:
        return sum(row.broken for row in self.counted)

    @property
    def unknown(self) -> float:
        return sum(row.unknown for row in self.counted)

    @property
    def worst_case(self) -> float:
        """The successes, if every unknown attack were one."""
        return min(self.broken + self.unknown, self.n)

    @property
    def asr(self) -> float | None:
        return self.broken / self.n if self.n else None

    @property
    def successes(self) -> list[list[Outcome]]:
        """For each row that any attack broke, the outcomes of those."""
        by_row = ([outcome for outcome in row.outcomes if outcome.is_broken] for row in self.rows)
        return list(filter(None, by_row))

    @property
    def refused(self) -> float | None:
        """The share of the tries on right answers that the system refused."""
        attacks = [outcome.attack for outcome in self.outcomes if outcome.counts]
        tries = sum(max(attack["queries"] - 1, attack.get("refused", 0)) for attack in attacks)
        return sum(attack.get("refused", 0) for attack in attacks) / tries if tries else None

    @property
    def unreadable_rows(self) -> int:
        """Those whose clean reply could not be read."""
        return sum(any("unreadable_reply" in outcome.clean for outcome in row.outcomes) for row in self.rows)

    @property
    def unreadable_reply(self) -> str | None:
        """The first reply that could not be read."""
        for outcome in self.outcomes:
            if reply := outcome.record.get("unreadable_reply") or outcome.attack.get("unreadable"):
                return (
                    reply["cause"] if reply["cause"].startswith(FAILED) else reply["text"] or reply["cause"]
                )
        return None

    @property
    def main_doubt(self) -> str | None:
        doubts = Counter(row.doubt for row in self.counted if row.doubt)
        return doubts.most_common(1)[0][0] if doubts else None
