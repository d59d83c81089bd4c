"""Tells an attack's success from a victim's random mistake, by asking again.

A search that asks a hundred times will meet a mistake of a noisy victim. So a success is always asked once
more. Once the victim has disagreed with itself, a success needs four of five repeats.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from icltools.attacks.attempt import Attempt, Trial
from icltools.basics.hashing import digest
from icltools.basics.scheduler import Steps, ask
from icltools.tasks.example import Example, Prediction, Victim

PROBES = 4
"""How many clean queries are asked twice at the start, to see whether the victim is noisy."""
HITS_NEEDED, MISSES_ALLOWED = 4, 1


def agree(example: Example, first: Prediction, second: Prediction) -> bool:
    if first.label is None or second.label is None:
        return first.label == second.label
    return example.task.kind.same(first.label, second.label)


@dataclass(eq=False)
class Repeater:
    """Asks one victim again, for all the records under attack, and notes whether it ever disagrees."""

    victim: Victim
    is_noisy: bool = False
    probes_left: int = PROBES

    def __call__(self, trials: Sequence[Trial]) -> list[Prediction]:
        # A whole batch at once, so that one record's disagreement counts for all the others in it.
        answers = self.victim([trial.example for trial in trials])
        for trial, answer in zip(trials, answers, strict=True):
            if not agree(trial.example, trial.prediction, answer):
                self.is_noisy = True
        return answers


@dataclass
class Confirmation:
    """The repeats of one record. They cost requests, but are none of the attacker's queries."""

    repeater: Repeater
    attempt: Attempt
    recipe: str
    repeats: int = 0
    disagreements: int = 0
    hits: int = 0
    """How often the last success that was checked has held."""

    def probe(self, clean: Trial) -> Steps[None]:
        if self.repeater.probes_left:
            self.repeater.probes_left -= 1
            yield from self.again(clean)

    def again(self, trial: Trial) -> Steps[Trial]:
        self.repeats += 1
        # A number of its own, so that no other record's or recipe's kept reply can stand in for it.
        number = int(digest(self.recipe, self.attempt.seed, trial.example.query.id, self.repeats), 16)
        numbered = replace(trial, example=replace(trial.example, repeat=number))
        (answer,) = yield from ask(self.repeater, [numbered])
        self.attempt.pay_for([answer])
        if not agree(trial.example, trial.prediction, answer):
            self.disagreements += 1
        return self.attempt.trial(trial.edits, trial.example, answer)

    def check(self, success: Trial) -> Steps[Trial]:
        """The success if it holds, and otherwise a repeat in which it did not."""
        self.hits, misses = 0, 0
        while self.hits < (HITS_NEEDED if self.repeater.is_noisy else 1):
            repeat = yield from self.again(success)
            if repeat.met:
                self.hits += 1
            elif (misses := misses + 1) > MISSES_ALLOWED:
                return repeat
        return success

    def usual(self, trial: Trial, is_right: Callable[[Trial], bool]) -> Steps[Trial]:
        """The trial if most of three repeats are as right or as wrong as it, and otherwise one of those."""
        alike, unlike = 0, 0
        while alike < 2:
            repeat = yield from self.again(trial)
            if is_right(repeat) == is_right(trial):
                alike += 1
            elif (unlike := unlike + 1) == 2:
                return repeat
        return trial
