"""The search for a victim that gives no probabilities.

A text within the cap that leaves the answer alone teaches little. So most queries are experiments:
texts that may be over the cap, and are about as likely to turn the answer as not.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from icltools.attacks.attempt import Attempt
from icltools.attacks.searches import Cap, Constraint, Moves, Site, allowed
from icltools.attacks.searches.ranking import Ranking
from icltools.attacks.trial import Edits, Trial
from icltools.core.scheduler import Steps
from icltools.data.row import Edit

MOST_SITES = 400
"""Of a longer text it takes so many, those of its rarest words first."""
OPENING, LED_OPENING = 2, 10
"""The candidates that come before any probe: unled, and with a surrogate."""
CAUTIOUS, BOLD = 0.3, 0.8
"""The boldness of a candidate, and of an experiment."""
NEAR, HOPE = 1.3, 0.15
"""While the experiments are more than NEAR times the cap, only a share HOPE of them has a candidate."""
STEP = 1.1
"""The next experiment is so much smaller if the last turned the answer, and larger if it did not."""
MOST_REPEATS = 60
"""After so many proposals in a row that it has asked before, it has nothing left to try."""


@dataclass(frozen=True)
class LabelsAlone:
    sites: Sequence[Site]
    families: Mapping[str, Moves]
    cap: Cap
    effort: int
    """The queries that it spends before it gives up."""
    constraints: Sequence[Constraint] = ()
    is_minor: Callable[[Site], bool] = lambda site: False

    def __call__(self, attempt: Attempt, clean: Trial) -> Steps[Trial]:
        if not self.sites:
            return clean
        hunt = _Hunt(self, attempt)
        is_led = yield from hunt.ranking.consult_the_surrogate()
        for turn in range(LED_OPENING if is_led else OPENING):
            yield from hunt.ask([hunt.candidate(CAUTIOUS if turn else 0)])
        for family in self.families:
            yield from hunt.probe(family)
        for family in cycle(self.families):
            if hunt.is_over:
                break
            yield from hunt.carry_on()
            if not hunt.smallest:
                yield from hunt.probe(family)
        return hunt.success or clean


class _Hunt:
    def __init__(self, search: LabelsAlone, attempt: Attempt) -> None:
        self.search, self.attempt, self.rng = search, attempt, attempt.rng("labels alone")
        sites = _at_most(MOST_SITES, search)
        self.ranking = Ranking(attempt, sites, search.families, search.is_minor)
        self.asked: set[frozenset[Edit]] = set()
        self.repeats = self.capped = 0
        """`capped` is the size of its largest candidate."""
        self.sites = self.widest = len(sites)
        """`widest` is the most edits that it asks at once. A system may refuse a text for having many."""
        self.edge = float(len(sites))
        """The size of the next experiment."""
        self.smallest: Edits = ()
        """The fewest edits that have turned the answer."""
        self.success: Trial | None = None

    @property
    def is_over(self) -> bool:
        is_spent = len(self.asked) >= self.search.effort or self.repeats >= MOST_REPEATS
        return bool(self.success) or is_spent or self.attempt.out_of_budget

    def probe(self, family: str) -> Steps[None]:
        """Every word is edited in one way. If a hidden filter undoes that way, the answer stays."""
        if self.is_over:
            return
        edits, is_first = self.ranking.stock.of_every_site(family), not self.smallest
        if len(edits) > self.widest:
            edits = self.rng.sample(edits, self.widest)
        if (yield from self.ask([tuple(edits)], is_probe=True)):
            self.ranking.proved.add(family)
            if is_first:
                yield from self._halve()

    def _halve(self) -> Steps[None]:
        """Finds a few words that decide alone, sooner than the ranking would."""
        while len(edits := self.smallest) > 1:
            half, quarter = len(edits) // 2, math.ceil(len(edits) / 4)
            fewer = [edits[:half], edits[half:]]
            fewer += [edits[:start] + edits[start + quarter :] for start in range(0, len(edits), quarter)]
            for candidate in fewer:
                if (yield from self.ask([candidate])):
                    break
            else:
                return

    def carry_on(self) -> Steps[None]:
        size = round(self.edge) if self.smallest else self.rng.randint(1, self.sites)
        experiment = tuple(edit for edit, _ in islice(self.ranking.draw(BOLD), min(size, self.widest)))
        is_near = size <= NEAR * self.capped or not self.smallest or self.rng.random() < HOPE
        turned = yield from self.ask([self.candidate(CAUTIOUS), experiment] if is_near else [experiment])
        self.edge = min(max(self.edge / STEP if experiment in turned else self.edge * STEP, 1), self.sites)

    def candidate(self, boldness: float) -> Edits:
        """The best edits that the cap allows."""
        chosen: Edits = ()
        for edit, push in self.ranking.draw(boldness):
            if (chosen and push <= 0) or len(chosen) >= self.widest:
                break
            if self.search.cap(self.attempt.clean, (*chosen, edit)):
                chosen += (edit,)
            elif edit.demo is None:  # a query has one cap, and each demo its own
                break
        self.capped = max(self.capped, len(chosen))
        return chosen

    def ask(self, proposals: Sequence[Edits], is_probe: bool = False) -> Steps[list[Edits]]:
        """Those that turn the answer."""
        if self.is_over:
            return []
        new = {frozenset(edits): edits for edits in proposals if edits and frozenset(edits) not in self.asked}
        # The first is within the cap, and so the record may keep it if all are refused.
        judge = self.attempt.explore if self.asked else self.attempt.judge
        granted = list(new.values())[: self.search.effort - len(self.asked)]
        self.repeats = 0 if new else self.repeats + len(proposals)
        self.asked.update(new)
        trials = yield from judge(granted)
        for trial in trials:
            yield from self._learn(trial, is_probe)
        return [trial.edits for trial in trials if trial.met]

    def _learn(self, trial: Trial, is_probe: bool) -> Steps[None]:
        example, edits, has_turned = self.attempt.clean, trial.edits, trial.met
        # The cap and the constraints look at the last edit's text, so each edit takes a turn as the last.
        turns = [(*edits[i + 1 :], *edits[: i + 1]) for i in range(len(edits))]
        fits, is_refused = (
            all(self.search.cap(example, turn) for turn in turns),
            trial.prediction.label is None,
        )
        if is_refused:
            self.widest = max(min(self.widest, len(edits) * 2 // 3), 1)
        elif len(edits) >= self.widest:
            self.widest += 1
        if has_turned and fits:
            has_turned = len((yield from allowed(self.search.constraints, example, turns))) == len(turns)
            if has_turned and not self.success:
                used = {self.ranking.stock.family_of[edit] for edit in edits}
                is_a_choice = len(self.search.families) > 1
                self.success = (
                    trial.noting(families=sorted(used | self.ranking.proved)) if is_a_choice else trial
                )
        if has_turned and len(edits) <= len(self.smallest or edits):
            self.smallest, self.edge = edits, min(self.edge, len(edits))
        # Where a probe or a refusal leaves the answer, that need be no fault of its words.
        if has_turned or fits or not (is_probe or is_refused):
            self.ranking.learn(edits, has_turned)


def _at_most(most: int, search: LabelsAlone) -> list[Site]:
    counts = Counter(site.old for site in search.sites)
    kept = set(sorted(search.sites, key=lambda site: (search.is_minor(site), counts[site.old]))[:most])
    return [site for site in search.sites if site in kept]
