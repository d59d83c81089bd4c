"""The control: a threat's attacks, on the same rows, against a stand-in that is known to be weak.

An attack that finds nothing may have met a sturdy system, or may be unable to hurt any on these rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

from icltools.attacks.attacker import Aim, Attacker
from icltools.auditing.evidence import AttackedRow, Evidence
from icltools.auditing.trial import ThreatTrial
from icltools.data.answers.judged import JUDGE_KEYS
from icltools.data.tasks.catalog import with_keys
from icltools.data.tasks.example import Example, Prediction, Victim
from icltools.results.outcome import Outcome
from icltools.system.job import finish
from icltools.system.running import Running
from icltools.system.system import System

Weakness = Callable[[Example, Example], bool]
"""From a clean example and an attacked one: whether the stand-in answers wrongly."""
DRAWS = 8
"""For a threat that draws at random, so that no class is missed by chance."""
CONFIDENCE = 0.9


def is_changed(clean: Example, attacked: Example) -> bool:
    return (clean.query, clean.demos, clean.template) != (attacked.query, attacked.demos, attacked.template)


@dataclass(frozen=True, eq=False)
class _StandIn(Running):
    answers: Victim

    def victim(self, example: Example) -> Victim:
        return self.answers


def control_of(trial: ThreatTrial, system: System, weakness: Weakness, has_draws: bool) -> Evidence:
    """It costs no request. A row that broke the system itself needs no control, and stands as broken."""
    subject, counted = trial.subject, trial.all_evidence.counted
    settings, running = subject.arena.settings, subject.running
    resisted = {row.outcomes[0].row.id for row in counted if not row.broken}
    victim = _victim(weakness, trial.target, is_graded=bool(counted[0].outcomes[0].clean.get("probs")))
    if "judge" in system.task.definition:  # the stand-in answers with the labels, which a judge may not take
        system = replace(system, task=with_keys(system.task, *JUDGE_KEYS))
    stand_in = _StandIn(system, running.pools, running.models, victim)
    attackers = [
        Attacker(attack, running.models, Aim(trial.target, trial.plan.budget, settings.seed + draw, "frozen"))
        for attack in trial.plan.attacks
        for draw in range(DRAWS if has_draws else 1)
    ]
    rows = stand_in.prepared([row for row in subject.table if str(row["id"]) in resisted])
    results = map(Outcome.of, finish(each.job(stand_in, row, True) for row in rows for each in attackers))
    tried = [AttackedRow.of(list(islice(results, len(attackers)))) for _ in rows]
    return Evidence([*tried, *(replace(row, broken=1) for row in counted if row.broken)])


def _victim(weakness: Weakness, target: str | None, is_graded: bool) -> Victim:
    cleans: dict[str, Example] = {}

    def answer(example: Example) -> Prediction:
        clean = cleans.setdefault(example.query.id, example)  # an attack asks that first
        label = example.query.label
        if example is not clean and weakness(clean, example):
            label = target or example.wrong_answers()[0]
        others = (1 - CONFIDENCE) / max(len(example.candidates) - 1, 1)
        probs = {name: CONFIDENCE if name == label else others for name in example.candidates}
        return Prediction(label, probs if is_graded else {})

    return lambda examples: list(map(answer, examples))
