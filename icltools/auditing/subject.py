"""A running system with the rows that it is tried on. An audit has one, and `harden` has many."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from icltools.attacks.attacker import Aim, Attacker
from icltools.attacks.confirming import Repeater
from icltools.auditing.folder import AuditFolder
from icltools.auditing.plan import Plan
from icltools.auditing.settings import AuditSettings
from icltools.auditing.table import Data
from icltools.core.containers import grouped_under_each
from icltools.core.jsonl import Record
from icltools.core.meter import Meter
from icltools.data.languages.detection import language_of_most
from icltools.data.tasks.example import Victim
from icltools.results.outcome import Outcome
from icltools.system.job import Job
from icltools.system.models import Models
from icltools.system.scoring import scoring_job
from icltools.system.system import System
from icltools.system.workspace import Workspace

COMMON_COPIES, COMMON_SHARE = 3, 0.02


@dataclass(frozen=True)
class Arena:
    """What all the subjects of one command share."""

    settings: AuditSettings
    recipe_options: Mapping[str, Any]
    """Each goes to the recipes that know it."""
    workspace: Workspace
    models: Models
    folder: AuditFolder
    language: str | None = None
    """The table's, unless it has several."""
    weights: Mapping[str, int] = field(default_factory=dict)
    """By its id, how many of the table's rows a row stands for."""
    fewest_rows: int = 0
    """No threat stops sooner, so that two applications have rows to be compared on."""
    repeaters: dict[Victim, Repeater] = field(default_factory=dict)

    def for_table(self, data: Data) -> "Arena":
        texts = (data.task.row(row).text for row in data.rows)
        language = self.recipe_options.get("language") or language_of_most(texts)
        return replace(self, language=language, weights=data.weights)

    @property
    def meter(self) -> Meter:
        return self.models.meter

    @property
    def is_noisy(self) -> bool:
        return any(repeater.is_noisy for repeater in self.repeaters.values())


class Subject:
    def __init__(
        self, system: System, plain_rows: Sequence[Record], arena: Arena, table: Sequence[Record] = ()
    ) -> None:
        """`table` has all the rows that it may be tried on, of which a class may need more."""
        self.system, self.plain_rows, self.arena = system, plain_rows, arena
        self.table = table or plain_rows
        self.answers: list[str] = []
        """Those that it gave to the first rows that were scored."""
        self.running = arena.workspace.start(system, arena.models)

    @cached_property
    def rows(self) -> list[Record]:
        """As the system gets them, in the order that the seed gave."""
        return self.prepared(self.plain_rows)

    @cached_property
    def rows_by_class(self) -> dict[str, list[Record]]:
        kind = self.system.task.kind
        found = grouped_under_each(self.table, lambda row: kind.classes_of(row.get("label", "")))
        return {name: found.get(name, []) for name in kind.class_names if name in found or kind.has_classes}

    @cached_property
    def common_rows(self) -> list[Record]:
        """Those with so many near-copies that they weigh in the table's own ASR."""
        weights = self.arena.weights
        least = max(COMMON_COPIES, COMMON_SHARE * sum(weights.values()))
        return [row for row in self.table if weights.get(str(row["id"]), 1) >= least]

    def prepared(self, plain_rows: Sequence[Record]) -> list[Record]:
        rows = self.running.prepared(plain_rows)
        return [{**row, "run": {**row["run"], "system": self.running.key}} for row in rows]

    def score(self, rows: Sequence[Record]) -> list[Outcome]:
        scored = list(self.outcomes([scoring_job(self.running, row, keep_going=True) for row in rows]))
        self.answers = self.answers or [each.clean["pred"] for each in scored if each.was_right]
        return scored

    def attackers(self, plan: Plan, target: str | None) -> list[Attacker]:
        """One for each of the plan's attacks and draws."""
        settings = self.arena.settings
        screen: Literal["where it can", "never"] = "where it can" if settings.screen else "never"
        aim = Aim(target, plan.budget, settings.seed, settings.retrieval, screen, settings.surrogate)
        return [
            Attacker(attack, self.arena.models, replace(aim, seed=settings.seed + draw), self.arena.repeaters)
            for attack in plan.attacks
            for draw in range(plan.draws)
        ]

    def outcomes(self, jobs: Sequence[Job]) -> Iterator[Outcome]:
        self.arena.folder.resume(self.running)
        return self.arena.folder.outcomes(jobs)
