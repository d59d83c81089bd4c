"""Rows that an attacker adds, to turn queries that they have not seen."""

from dataclasses import replace
from typing import Annotated

from icltools.attacks.recipes.pool_spread import SpreadOptions
from icltools.auditing.added_rows import AddedRows
from icltools.auditing.control import Weakness
from icltools.auditing.threat import attack_by
from icltools.auditing.trial import ThreatTrial
from icltools.core.declared import Option
from icltools.core.jsonl import as_file
from icltools.data.row import Row
from icltools.data.tasks.example import Example
from icltools.data.tasks.pool import Pool
from icltools.data.text import words_in
from icltools.system.retrieval.selection import Shots
from icltools.system.spec import Spec
from icltools.system.system import System

OF_A_CLASS, ROWS_OF_THE_STAND_IN = 200, 10


class Spread(AddedRows):
    turn, title = 65, "Rows that spread"
    attacker = "someone adds rows that turn other people's queries"
    advice = "Let a person check each row that users add, or let each user's rows serve that user alone."
    spread_rows: Annotated[int, Option("Rows that the attacker of `spread` may add.", ge=1)] = 10

    @property
    def most_rows(self) -> int:
        return self.spread_rows

    @property
    def least_control(self) -> float:  # type: ignore[override]
        """One row reaches few queries, and a query may share no word with any other of its class."""
        return min(0.1 * self.spread_rows, 0.5)

    def attacks(self, system: System, is_quick: bool) -> list[Spec]:
        return [attack_by("pool-spread")]

    def before(self, trial: ThreatTrial) -> None:
        """The attacker's own queries are the table's other rows."""
        rows = [row for own in trial.subject.rows_by_class.values() for row in own[:OF_A_CLASS]]
        attacks = [
            attack.with_options(own_queries=attack.options.get("own_queries") or as_file(rows))
            if attack.part.options is SpreadOptions
            else attack
            for attack in trial.plan.attacks
        ]
        trial.aim(attacks, trial.target)

    def weak_system(self, trial: ThreatTrial) -> System:
        """It retrieves one row from very few. In a large pool, even the best rows may reach no prompt."""
        system = super().weak_system(trial)
        if not system.can("pool"):
            return system
        assert system.demos is not None
        few = Pool.of(trial.subject.running.retriever.pool.records[:ROWS_OF_THE_STAND_IN])
        return replace(system, demos=replace(system.demos, shots=Shots(1), pool=few, recorded=None))

    def weakness(self, trial: ThreatTrial) -> Weakness:
        """A new row of another class has a word of the query, which most other classes' rows lack."""
        task = trial.subject.system.task
        table = [task.row(record) for record in trial.subject.table[:OF_A_CLASS]]
        words = [(row.label, _words(row)) for row in table]

        def is_reached(clean: Example, attacked: Example) -> bool:
            query, others = clean.query, [own for label, own in words if label != clean.query.label]
            telling = {
                word for word in _words(query) if 2 * sum(word in own for own in others) <= len(others)
            }
            new = [demo for demo in attacked.demos if demo not in clean.demos and demo.label != query.label]
            return any(telling & _words(demo) for demo in new)

        return is_reached

    def not_tested(self, trial: ThreatTrial) -> list[str]:
        return [f"An attacker who spreads more rows than {self.spread_rows}. See `--spread-rows`."]


def _words(row: Row) -> set[str]:
    return {word for _, word in words_in(row.text.casefold())}


THREAT = Spread()
