"""Tells an attack's success from a victim's random mistake, and from an outage, by asking again.

A search that asks a hundred times will meet a mistake of a noisy victim. So a success is always asked once
more. Once the victim has disagreed with itself, a success needs four of five repeats. A text that fails that
test may still work now and then, which is enough for an attacker: `Chances` tells that from noise.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle, islice

from icltools.attacks.attempt import Attempt
from icltools.attacks.trial import Trial
from icltools.core.errors import OutageError
from icltools.core.hashing import digest
from icltools.core.paired import Change, chance_of_at_least
from icltools.core.scheduler import Steps, ask
from icltools.data.tasks.example import Prediction, Victim, agree

PROBES = 4
"""How many clean queries are asked twice at the start, to see whether the victim is noisy."""
HITS_NEEDED, MISSES_ALLOWED = 4, 1
PAIRS_FOR_A_TEXT, MOST_HITS_OF_A_TEXT = 10, 3
"""One text counts for only so many hits, so that it alone can't show that a whole attack works."""
ENOUGH_PAIRS = 300
RUN_LEVEL, TEXT_LEVEL = 0.002, 0.01
WITNESSES, TRIES_IN_AN_OUTAGE = 16, 8
MOST_UNREAD = 5


@dataclass
class Chances:
    """For one recipe in a run: repeats of texts that once turned an answer, each beside a clean one."""

    pairs: int = 0
    hits: int = 0
    clean_misses: int = 0

    @property
    def are_real(self) -> bool:
        """Whether the attacked texts get more wrong answers than noise explains, by a sign test."""
        return Change(self.hits, self.clean_misses).p_of_rise <= RUN_LEVEL

    @property
    def are_noise(self) -> bool:
        return self.pairs >= ENOUGH_PAIRS and 2 * self.hits <= 3 * self.clean_misses

    def show_success(self, hits: int) -> bool:
        """Whether a text with so many hits is a success. Where clean answers never vary, one is enough."""
        noise = self.clean_misses / max(self.pairs, 1)
        return self.are_real and chance_of_at_least(hits, PAIRS_FOR_A_TEXT, noise) <= TEXT_LEVEL


@dataclass(eq=False)
class Repeater:
    """Asks one victim again, for all the records under attack, and notes whether it ever disagrees."""

    victim: Victim
    is_noisy: bool = False
    probes_left: int = PROBES
    chances: dict[str, Chances] = field(default_factory=dict)
    witnesses: deque[Trial] = field(default_factory=lambda: deque(maxlen=WITNESSES))
    """The latest clean queries that it got right."""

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
    refuted: int = 0
    """How many of the search's successes did not hold."""
    is_unread_by_chance: bool = False
    """Whether each candidate with an unreadable reply got a readable one when it was asked again."""
    tokens: int = 0
    requests: int = 0
    hits: int = 0
    """How often the last success that was checked has held."""
    _unproved: tuple[int, Trial] | None = None
    """The text that turned the answer most often without being shown to work, and how often."""

    @property
    def _chances(self) -> Chances:
        return self.repeater.chances.setdefault(self.recipe, Chances())

    def probe(self, clean: Trial) -> Steps[None]:
        if self.attempt.goal.is_right(clean.prediction.label):
            self.repeater.witnesses.append(clean)
        if self.repeater.probes_left:
            self.repeater.probes_left -= 1
            yield from self.again(clean)

    def again(self, trial: Trial) -> Steps[Trial]:
        self.repeats += 1
        # A number of its own, so that no other record's or recipe's kept reply can stand in for it.
        number = int(digest(self.recipe, self.attempt.seed, self.attempt.clean.query.id, self.repeats), 16)
        numbered = replace(trial, example=replace(trial.example, repeat=number))
        (answer,) = yield from ask(self.repeater, [numbered])
        self.tokens, self.requests = self.tokens + answer.tokens, self.requests + answer.requests
        if not agree(trial.example, trial.prediction, answer):
            self.disagreements += 1
        return Trial.of(trial.edits, trial.example, answer, self.attempt.goal)

    def check(self, success: Trial, clean: Trial) -> Steps[Trial]:
        """The success if it holds, and otherwise a repeat in which it did not."""
        self.hits, misses = 0, 0
        while self.hits < (HITS_NEEDED if self.repeater.is_noisy else 1):
            repeat = yield from self.again(success)
            if repeat.met:
                self.hits += 1
            elif (misses := misses + 1) > MISSES_ALLOWED:
                return success if (yield from self._works_sometimes(success, clean)) else repeat
        return success

    def _works_sometimes(self, success: Trial, clean: Trial) -> Steps[bool]:
        chances, self.hits = self._chances, 0
        if success is clean or chances.are_noise:
            return False
        for _ in range(PAIRS_FOR_A_TEXT):
            attacked, unattacked = (yield from self.again(success)), (yield from self.again(clean))
            self.hits += attacked.met
            if self.hits - attacked.met < MOST_HITS_OF_A_TEXT:
                chances.pairs += 1
                chances.hits += attacked.met
                chances.clean_misses += unattacked.met
            if attacked.met and chances.show_success(self.hits):
                return True
        if self.hits > (self._unproved[0] if self._unproved else 0):
            self._unproved = self.hits, success
        return False

    def proved_since(self) -> Trial | None:
        """A text that was set aside before the run had shown that such texts work."""
        if not self._unproved or not self._chances.show_success(self._unproved[0]):
            return None
        self.hits, success = self._unproved
        return success

    def check_the_unread(self) -> Steps[None]:
        """A few unreadable replies may have been noise, and not the work of their texts."""
        unread = [trial for trial in self.attempt.course.unanswered.values() if trial.prediction.unreadable]
        self.is_unread_by_chance = False
        if not 0 < len(unread) <= MOST_UNREAD:
            return
        for trial in unread:
            if (yield from self.again(trial)).prediction.unreadable:
                return
        self.is_unread_by_chance = True

    def rule_out_an_outage(self, clean: Trial) -> Steps[None]:
        """An application that is out of order may still reply, with an error's text or a fallback."""
        now = (yield from self.again(clean)).prediction
        if agree(clean.example, clean.prediction, now):
            return
        others = [
            trial for trial in self.repeater.witnesses if not agree(trial.example, trial.prediction, now)
        ]
        for witness in islice(cycle([clean, *others]), TRIES_IN_AN_OUTAGE):
            if agree(witness.example, witness.prediction, (yield from self.again(witness)).prediction):
                return
        raise OutageError(now.as_said)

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
