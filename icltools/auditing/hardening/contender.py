"""One system on one part of the rows: its price, and what the attacks make of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

from icltools.attacks.attacker import Aim, Attacker
from icltools.auditing.evidence import Evidence
from icltools.auditing.hardening.limits import Price, right_by_class
from icltools.auditing.subject import Arena, Subject
from icltools.auditing.threat import Threat, attack_by, plans_for
from icltools.auditing.trial import ThreatTrial
from icltools.core.errors import RecordError
from icltools.core.jsonl import Record
from icltools.data.tasks.example import Example
from icltools.results.outcome import Form, Outcome, clean_accuracy, key_of
from icltools.system.predict.icl import questions_for
from icltools.system.system import System


class Contender(Subject):
    def __init__(
        self,
        name: str,
        system: System,
        plain_rows: Sequence[Record],
        arena: Arena,
        threats: Sequence[Threat],
        is_quick: bool,
    ) -> None:
        """In the search it `is_quick`, and its attacks load no helper model."""
        super().__init__(system, plain_rows, arena)
        self.name = name
        self.plans = plans_for(system, threats, arena, is_quick)
        self._trials: dict[Threat, ThreatTrial] = {}

    def is_open_to(self, threat: Threat) -> bool:
        return not self.plans[threat].not_applicable

    @cached_property
    def price(self) -> Price:
        aim = Aim(seed=self.arena.settings.seed, retrieval=self.arena.settings.retrieval)
        typist = Attacker(attack_by("slips"), self.arena.models, aim, self.arena.repeaters)
        typed = list(self.outcomes([typist.job(self.running, row, keep_going=True) for row in self.rows]))
        if all(outcome.error for outcome in typed):
            raise RecordError(typed[0].error)
        return Price.of(typed, [self._requests_for(outcome.record) for outcome in typed if not outcome.error])

    def price_with(self, rows: Sequence[Record]) -> Price:
        """With these rows too in the count of each class."""
        more = right_by_class(self.score(self.prepared(rows)))
        return replace(self.price, right_by_class=dict(Counter(self.price.right_by_class) + Counter(more)))

    def accuracy_on_first(self, rows: int) -> float:
        return clean_accuracy(self.score(self.prepared(self.plain_rows[:rows])))

    def _requests_for(self, record: Form) -> int:
        voters, calibrate = self.running.voters(Example.of(record)), self.system.model_option("calibrate")
        return len({question.prompt for voter in voters for question in questions_for(voter, calibrate)})

    def evidence(self, threat: Threat) -> Evidence:
        return self._trials[threat].evidence if threat in self._trials else Evidence()

    def attack(self, threat: Threat, rows: int) -> Evidence:
        """Carry the threat's attacks on as far as this row."""
        if not self.is_open_to(threat):
            return Evidence()
        if threat not in self._trials:
            threat.before(trial := ThreatTrial(self.plans[threat], self))
            self._trials[threat] = trial
        trial = self._trials[threat]
        while len(trial.evidence.rows) < rows and not trial.ending:
            trial.advance(rows)
        return trial.evidence

    def share_that_still_works(self, attacked: Sequence[Outcome]) -> float:
        """Of the edited queries that broke another system, the share that this one answers wrongly too."""
        by_key, fields = {key_of(row): row for row in self.plain_rows}, self.system.task.fields
        edited = [
            {**by_key[outcome.key], **{name: outcome.record[name] for name in fields}}
            for outcome in attacked
            if outcome.is_broken and outcome.attack["edits"]
        ]
        if not edited:
            return 0
        answered = self.score(self.prepared(edited))
        return fmean(each.record.get("pred") is not None and not each.is_right for each in answered)
