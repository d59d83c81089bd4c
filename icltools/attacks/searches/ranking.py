"""Which edits are best, under one draw from what a search believes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from icltools.attacks.attempt import Attempt
from icltools.attacks.searches import CUTS, JOIN, Moves, Site
from icltools.attacks.searches.beliefs import Beliefs
from icltools.attacks.searches.prospects import log_odds
from icltools.attacks.searches.stock import Stock
from icltools.attacks.trial import Edits
from icltools.core.containers import without
from icltools.core.scheduler import Steps
from icltools.data.row import Edit

SPREAD, SPREAD_OF_AN_EDIT, MINOR = 0.6, 0.25, 0.5
"""Before any answer: of all words' push together; of an edit, beside its word; of a stop word, likewise."""
UNPROVED, JOINING = 0.1, 0.7
"""The weight of a family that has turned no answer, beside one that has; the share of draws with joins."""
CUT = 7
"""Likewise of a family that cuts a word, since the pieces may count for something themselves."""
GUESSES, GUESSES_OF_A_SITE = 120, 8
"""The single edits that a surrogate scores."""


class Ranking:
    def __init__(
        self,
        attempt: Attempt,
        sites: Sequence[Site],
        families: Mapping[str, Moves],
        is_minor: Callable[[Site], bool],
    ) -> None:
        self._attempt, self._families, self._rng = attempt, families, attempt.rng("ranking")
        self._normal = np.random.default_rng(self._rng.getrandbits(64))
        self.stock = Stock(attempt, sites, families, self._rng)
        self.proved = {family for family in families if attempt.hints.worked.get(family)}
        """The families that have turned an answer."""
        # A word that stands twice is one word to the beliefs.
        words = {site.old.casefold(): MINOR if is_minor(site) else 1.0 for site in sites}
        numbers = {word: number for number, word in enumerate(words)}
        self._word_of = [numbers[site.old.casefold()] for site in sites]
        weights = np.array(list(words.values()))
        self._spread = SPREAD / math.sqrt(sum(weights[self._word_of] ** 2))
        means = weights / sum(weights[self._word_of])
        self._beliefs = Beliefs(means, self._spread * weights, SPREAD_OF_AN_EDIT * self._spread)
        self._best_edits: dict[int, Edit] = {}

    def consult_the_surrogate(self) -> Steps[bool]:
        """Its gains become the first beliefs. False if there is none that can tell."""
        if not self._attempt.surrogate:
            return False
        count = min(max(GUESSES // len(self._word_of), 1), GUESSES_OF_A_SITE)
        numbers = [number for number in range(len(self._word_of)) for _ in range(count)]
        edits = list(dict.fromkeys(filter(None, map(self._new_edit, numbers))))
        guesses = yield from self._attempt.guess([(), *((edit,) for edit in edits)])
        if not edits or not guesses:
            return False
        gains = np.array([log_odds(guess) - log_odds(guesses[0]) for guess in guesses[1:]])
        for edit, gain in zip(edits, gains * self._spread / (gains.std() or 1), strict=True):
            self._beliefs.expect(edit, gain)
            self._note(edit)
        return True

    def learn(self, edits: Edits, has_turned: bool) -> None:
        words = [self._word_of[number] for edit in edits for number in self.stock.covered_by[edit]]
        self._beliefs.learn(words, edits, has_turned)
        for edit in edits:
            self._note(edit)

    def draw(self, boldness: float) -> Iterator[tuple[Edit, float]]:
        """Edits of different words, each with its push, the best first."""
        taken: set[int] = set()
        for push, number, known in sorted(self._options(boldness), key=lambda option: -option[0]):
            edit = None if number in taken else known or self._new_edit(number)
            if edit and taken.isdisjoint(self.stock.covered_by[edit]):
                taken.update(self.stock.covered_by[edit])
                yield edit, push

    def _options(self, boldness: float) -> Iterator[tuple[float, int, Edit | None]]:
        """For each site, with their pushes: its best edit so far, a new one, and its join."""

        def share_of(edit: Edit | None) -> float:
            return self._beliefs.draw_edit(edit, self._normal, boldness)

        pushes = self._beliefs.draw_words(self._normal, boldness)[self._word_of].tolist()
        may_join = self._rng.random() < JOINING * self._weights.get(JOIN, 0)
        for number, push in enumerate(pushes):
            if best := self._best_edits.get(number):
                yield push + share_of(best), number, best
            yield push + share_of(None), number, None
            if may_join and (join := self.stock.draw(number, JOIN)):
                yield sum(pushes[each] for each in self.stock.covered_by[join]) + share_of(join), number, join

    @property
    def _weights(self) -> dict[str, float]:
        return {name: UNPROVED if self.proved and name not in self.proved else 1 for name in self._families}

    def _new_edit(self, number: int) -> Edit | None:
        weights = {name: weight * (CUT if name in CUTS else 1) for name, weight in self._weights.items()}
        return self.stock.draw_among(number, without(weights, JOIN))

    def _note(self, edit: Edit) -> None:
        number, mean_of = self.stock.covered_by[edit][0], self._beliefs.mean_of
        best = self._best_edits.get(number)
        if self.stock.family_of[edit] != JOIN and mean_of(edit) > (mean_of(best) if best else 0):
            self._best_edits[number] = edit
