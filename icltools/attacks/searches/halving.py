"""For sites with far more moves than can be tried: the most promising sites get the most queries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from icltools.attacks.attempt import Attempt, Edits, Trial
from icltools.attacks.searches import Cap, Constraint, Moves, Site, Sites, allowed, improved, place_of
from icltools.basics.scheduler import Steps

OPENING = 2
"""Moves that every site gets before the first edit."""
RERANKED = 5
"""Sites whose best move is tried again after each edit."""
HEATS = ((3, 5), (1, 10))
"""How many of the leading sites go on, and how many new moves each of them gets."""
POLISH, POLISH_ROUNDS = 16, 4
NEAR = 0.25
"""The objective from which a failure is worth more queries."""


@dataclass(frozen=True)
class Halving:
    """Chooses one edit at a time, and ranks the sites again after each. A real move stands in for a probe.

    At the cap, a search that has come near goes on to look for better moves at the sites that it has edited.
    """

    sites: Sites
    moves: Moves
    cap: Cap
    constraints: Sequence[Constraint] = ()
    checks: Sequence[Constraint] = ()

    def __call__(self, attempt: Attempt, best: Trial) -> Steps[Trial]:
        race = _Race(self, attempt, best)
        while not race.over and (field := race.open_sites()):
            base = race.best.edits
            if race.leads:
                field = field[:RERANKED]
                yield from race.run({site: [base + race.leads[site][1]] for site in field})
            else:
                yield from race.run(race.openings(field, base))
            for width, count in HEATS:
                field = race.ranked(field)[:width]
                yield from race.run({site: race.fresh(site, count, base) for site in field})
            if race.best.edits == base:
                break
        for _ in range(POLISH_ROUNDS):
            before = race.best
            for site in race.edited_sites() if before.objective >= NEAR else ():
                others = tuple(made for made in race.best.edits if place_of(made) != place_of(site))
                yield from race.run({site: race.fresh(site, POLISH, others)})
            if race.best is before:
                break
        return race.best


class _Race:
    def __init__(self, search: Halving, attempt: Attempt, best: Trial) -> None:
        self.search, self.attempt, self.best = search, attempt, best
        sites = [site for site in search.sites(attempt.clean) if search.cap(attempt.clean, (site,))]
        self.untried: dict[Site, Iterator[Edits]] = {site: self._moves(site) for site in sites}
        self.leads: dict[Site, tuple[tuple[int, float], Edits]] = {}
        """Each site's best move, after its rank: the number of edits in its trial, and the objective."""

    def _moves(self, site: Site) -> Iterator[Edits]:
        """A generator, so that a site that the budget never reaches costs nothing."""
        yield from self.search.moves(self.attempt, (), site)

    def openings(self, sites: Sequence[Site], base: Edits) -> dict[Site, list[Edits]]:
        """The first moves of each site, as far as they could be asked."""
        entries, count = {}, 0
        for site in sites:
            if count > self.attempt.queries_left and not self.search.constraints:
                break
            entries[site] = self.fresh(site, OPENING, base)
            count += len(entries[site])
        return entries

    @property
    def over(self) -> bool:
        return self.best.met or self.attempt.out_of_budget

    def open_sites(self) -> list[Site]:
        edits = self.best.edits
        taken = set(map(place_of, edits))
        sites = self.ranked(list(self.untried)) if self.leads else list(self.untried)
        return [
            site
            for site in sites
            if place_of(site) not in taken and self.search.cap(self.attempt.clean, (*edits, site))
        ]

    def edited_sites(self) -> list[Site]:
        own = {place_of(site): site for site in self.untried}
        return [own[place_of(edit)] for edit in self.best.edits if place_of(edit) in own]

    def ranked(self, sites: Sequence[Site]) -> list[Site]:
        return sorted(
            (site for site in sites if site in self.leads), key=lambda site: self.leads[site][0], reverse=True
        )

    def fresh(self, site: Site, count: int, base: Edits) -> list[Edits]:
        return [base + move for move in islice(self.untried[site], count)]

    def run(self, entries: dict[Site, list[Edits]]) -> Steps[None]:
        if self.over:
            return
        clean, owner = self.attempt.clean, {edits: site for site, entry in entries.items() for edits in entry}
        candidates = yield from allowed(self.search.constraints, clean, list(owner))
        estimates, trials = yield from self.attempt.sift(candidates)
        for trial in estimates:
            site, lead = owner[trial.edits], ((len(trial.edits), trial.objective), trial.edits[-1:])
            self.leads[site] = max(self.leads.get(site, lead), lead, key=lambda ranked: ranked[0])
        self.best = yield from improved(clean, self.best, trials, self.search.checks)
