"""The edits that a search has to choose from: those of each site and family, made as they are needed."""

import random
from collections.abc import Iterator, Mapping, Sequence

from icltools.attacks.attempt import Attempt
from icltools.attacks.searches import JOIN, Moves, Site, place_of
from icltools.attacks.trial import Edits
from icltools.data.row import Edit


class Stock:
    def __init__(
        self, attempt: Attempt, sites: Sequence[Site], families: Mapping[str, Moves], rng: random.Random
    ) -> None:
        self._attempt, self._families, self._rng = attempt, families, rng
        self._numbers = {place_of(site): number for number, site in enumerate(sites)}
        self._sites = sites
        self._undrawn: dict[tuple[int, str], Iterator[Edits]] = {}
        self._drawn: dict[tuple[int, str], list[Edit]] = {}
        self.family_of: dict[Edit, str] = {}
        self.covered_by: dict[Edit, tuple[int, ...]] = {}
        """The sites whose words it spoils, by their numbers. A join spoils two."""

    def draw(self, number: int, family: str) -> Edit | None:
        """A new edit of the site; an old one if there is no other; None if the family has none for it."""
        if (key := (number, family)) not in self._drawn:
            self._drawn[key] = []
            self._undrawn[key] = iter(self._families[family](self._attempt, (), self._sites[number]))
        if not (move := next(self._undrawn[key], None)):
            return self._rng.choice(self._drawn[key]) if self._drawn[key] else None
        self._drawn[key].append(edit := move[0])
        joined = self._numbers.get((edit.demo, edit.field, edit.end)) if family == JOIN else None
        self.family_of[edit] = family
        self.covered_by[edit] = (number,) if joined is None else (number, joined)
        return edit

    def draw_among(self, number: int, weights: Mapping[str, float]) -> Edit | None:
        """From a random family that has one."""
        order = sorted(weights, key=lambda family: self._rng.expovariate(weights[family]))
        return next(filter(None, (self.draw(number, family) for family in order)), None)

    def of_every_site(self, family: str) -> list[Edit]:
        """But for a site whose word an earlier edit has spoilt."""
        edits, taken = [], set[int]()
        for number in range(len(self._sites)):
            if number not in taken and (edit := self.draw(number, family)):
                taken.update(self.covered_by[edit])
                edits.append(edit)
        return edits
