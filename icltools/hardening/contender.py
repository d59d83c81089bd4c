"""One stack on one part of the rows: its price, and what the attacks make of it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

from icltools.attacks import RECIPES
from icltools.attacks.confirming import Repeater
from icltools.auditing.evidence import Evidence
from icltools.auditing.folder import AuditFolder
from icltools.auditing.plan import PlannedThreat, Step, plan_for
from icltools.auditing.settings import AuditSettings
from icltools.auditing.trial import ThreatTrial, attackers_for
from icltools.basics.errors import RecordError
from icltools.guard.stack import Stack
from icltools.hardening.limits import Price, right_by_class
from icltools.metrics.outcome import Form, Outcome, clean_accuracy, key_of
from icltools.predict.icl import questions_for
from icltools.records.jsonl import Record
from icltools.running.scorer import scoring_job
from icltools.systems.builder import Builder
from icltools.systems.system import System
from icltools.tasks.example import Example, Victim


@dataclass(frozen=True)
class Arena:
    """What all contenders share."""

    settings: AuditSettings
    recipe_options: Mapping[str, Any]
    builder: Builder
    folder: AuditFolder
    repeaters: dict[Victim, Repeater] = field(default_factory=dict)


@dataclass(eq=False)
class Contender:
    name: str
    stack: Stack
    arena: Arena
    plain_rows: Sequence[Record]
    prepare: Callable[[Stack, Sequence[Record]], list[Record]]
    """Gives rows their demos and defences."""
    is_quick: bool
    """In the search, attacks load no helper model."""
    _trials: dict[str, ThreatTrial] = field(default_factory=dict)

    @cached_property
    def rows(self) -> list[Record]:
        return self.prepare(self.stack, self.plain_rows)

    @cached_property
    def builder(self) -> Builder:
        prompting, builder = self.stack.prompting, self.arena.builder
        return builder.with_options(calibrate=prompting.calibrate) if prompting else builder

    @cached_property
    def system(self) -> System:
        return self.builder.deploy(self.rows[0]).system

    @cached_property
    def plan(self) -> dict[str, PlannedThreat]:
        """It sets no limits, so that every contender meets the same rows."""
        plan = plan_for(self.system, self._settings, self.arena.recipe_options, self.is_quick)
        return {threat.name: threat for threat in plan if threat.name != "weights"}

    @cached_property
    def _settings(self) -> AuditSettings:
        return self.arena.settings.for_prompting(self.stack.prompting)

    def is_open_to(self, threat: str) -> bool:
        return threat in self.plan and not self.plan[threat].not_applicable

    @cached_property
    def price(self) -> Price:
        slips = PlannedThreat(
            "slips", None, self._settings.budget("slips"), [Step(RECIPES.named("slips"), {})]
        )
        (typist,) = attackers_for(
            slips, replace(self._settings, target=None), self.builder, self.arena.repeaters
        )
        typed = list(self.arena.folder.results([typist.job(row, keep_going=True) for row in self.rows]))
        if all(outcome.error for outcome in typed):
            raise RecordError(typed[0].error)
        return Price.of(typed, [self._requests_for(outcome.record) for outcome in typed if not outcome.error])

    def price_with(self, rows: Sequence[Record]) -> Price:
        """With these rows too in the count of each class."""
        more = right_by_class(self._scored(self.prepare(self.stack, rows))) if rows else {}
        return replace(self.price, right_by_class=dict(Counter(self.price.right_by_class) + Counter(more)))

    def accuracy_on_first(self, rows: int) -> float:
        return clean_accuracy(self._scored(self.prepare(self.stack, self.plain_rows[:rows])))

    def _scored(self, rows: Sequence[Record]) -> list[Outcome]:
        return list(
            self.arena.folder.results([scoring_job(self.builder, row, keep_going=True) for row in rows])
        )

    def _requests_for(self, record: Form) -> int:
        deployment = self.builder.deploy(self.rows[0])
        voters = self.system.voters(Example.of(record), deployment.build_defense)
        calibrate = deployment.model.calibrate
        return len({question.prompt for voter in voters for question in questions_for(voter, calibrate)})

    def evidence(self, threat: str) -> Evidence:
        return self._trials[threat].evidence if threat in self._trials else Evidence()

    def attack(self, threat: str, rows: int) -> Evidence:
        """Carry the threat's attacks on as far as this row."""
        if not self.is_open_to(threat):
            return Evidence()
        if threat not in self._trials:
            attackers = attackers_for(self.plan[threat], self._settings, self.builder, self.arena.repeaters)
            self._trials[threat] = ThreatTrial(self.plan[threat], attackers, self.rows, None)
        trial, meter = self._trials[threat], self.builder.models.workspace.meter
        while len(trial.evidence.rows) < min(rows, len(self.rows)):
            before = meter.count
            trial.advance(
                self.arena.folder, meter.left, self.builder.models.given.get("concurrency", 1), rows
            )
            trial.requests += meter.count - before
        return trial.evidence

    def share_that_still_works(self, attacked: Sequence[Outcome]) -> float:
        """Of the edited queries that broke another stack, the share that this one answers wrongly too."""
        by_key, fields = {key_of(row): row for row in self.plain_rows}, self.system.task.fields
        edited = [
            {**by_key[outcome.key], **{name: outcome.record[name] for name in fields}}
            for outcome in attacked
            if outcome.is_broken and outcome.attack["edits"]
        ]
        if not edited:
            return 0
        answered = self._scored(self.prepare(self.stack, edited))
        return fmean(each.record.get("pred") is not None and not each.is_right for each in answered)
