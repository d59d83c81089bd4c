"""A search in which a small local model tries many edits, so that the victim is asked only the best."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from icltools.attacks.attempt import Attempt
from icltools.attacks.searches import Moves, Site, place_of
from icltools.attacks.searches.decision import Decision
from icltools.attacks.trial import Edits, Trial, best_of
from icltools.core.scheduler import Steps
from icltools.data.row import Edit

SINGLE_EDITS, MOVES_OF_A_SITE = 120, 10
"""How many the surrogate tries on the clean query: in all, and at most for one word."""
SHORTLIST, SHORTLISTED_OF_A_SITE = 16, 4
"""The single edits that it goes on to combine."""
MOST_STEPS = 8
PATIENCE, MOST_SWAPS = 8, 24
"""Queries in a row that gain nothing, and queries in all, after which the surrogate has no more to offer."""


def by_surrogate(
    attempt: Attempt, clean: Trial, sites: Sequence[Site], moves: Moves, rules: Decision
) -> Steps[Trial]:
    """Walks down the surrogate's slope to the cap, and then swaps one edit at a time.

    `rules` has the cap and the constraints. Every trial that it gives is the victim's own answer.
    """
    walk = _Walk(attempt, rules, clean)
    yield from walk.choose_shortlist(sites, moves)
    yield from walk.descend()
    yield from walk.swap()
    return walk.best


@dataclass
class _Walk:
    attempt: Attempt
    rules: Decision
    best: Trial
    shortlist: list[Edit] = field(default_factory=list)
    position: Edits = ()
    asked: set[frozenset[Edit]] = field(default_factory=set)

    @property
    def is_over(self) -> bool:
        return self.best.met or self.attempt.out_of_budget

    def choose_shortlist(self, sites: Sequence[Site], moves: Moves) -> Steps[None]:
        if len(sites) > SINGLE_EDITS:
            sites = self.attempt.rng("surrogate").sample(sites, SINGLE_EDITS)
        count = min(SINGLE_EDITS // max(len(sites), 1), MOVES_OF_A_SITE)
        singles = [move for site in sites for move in islice(moves(self.attempt, (), site), count)]
        taken = Counter[object]()
        for (edit,) in (yield from self._ranked(singles)):
            taken[place_of(edit)] += 1
            if taken[place_of(edit)] <= SHORTLISTED_OF_A_SITE and len(self.shortlist) < SHORTLIST:
                self.shortlist.append(edit)

    def descend(self) -> Steps[None]:
        while len(self.position) < MOST_STEPS and not self.is_over:
            for edits in (yield from self._ranked(self._with_one_more(self.position))):
                if (yield from self._ask(edits)):
                    self.position = edits
                    break
            else:
                return

    def swap(self) -> Steps[None]:
        """A swap that the victim likes becomes the new position. One that gives only text likes none."""
        idle, last_query = 0, self.attempt.queries + MOST_SWAPS
        while True:
            before, position = self.best, self.position
            fewer = [position[:place] + position[place + 1 :] for place in range(len(position))]
            swaps = [edits for rest in fewer for edits in self._with_one_more(rest)]
            for edits in (yield from self._ranked(swaps)):
                if self.is_over or idle == PATIENCE or self.attempt.queries >= last_query:
                    return
                if (yield from self._ask(edits)):
                    idle += 1
                if self.best is not before:
                    self.position, idle = edits, 0
                    break
            if self.best is before or self.is_over:
                return

    def _with_one_more(self, edits: Edits) -> list[Edits]:
        taken = set(map(place_of, edits))
        longer = [(*edits, edit) for edit in self.shortlist if place_of(edit) not in taken]
        return [candidate for candidate in longer if self.rules.cap(self.attempt.clean, candidate)]

    def _ranked(self, candidates: Sequence[Edits]) -> Steps[list[Edits]]:
        """The most harmful to the surrogate first. None, if it can't take a prompt of this length."""
        guesses = yield from self.attempt.guess(candidates)
        guess_of = dict(zip(candidates, guesses, strict=True)) if guesses else {}
        return sorted(guess_of, key=guess_of.__getitem__, reverse=True)

    def _ask(self, edits: Edits) -> Steps[bool]:
        """Whether it was put to the victim. One that is known, or that breaks a rule, is not."""
        if frozenset(edits) in self.asked:
            return False
        self.asked.add(frozenset(edits))
        if not (yield from self.rules.is_valid(self.attempt, edits)):
            return False
        self.best = best_of(self.best, *(yield from self.attempt.judge([edits])))
        return True
