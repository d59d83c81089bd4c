"""Searches: greedy by importance, exhaustive, and none at all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, product, takewhile
from math import comb

from icltools.attacks.attempt import Attack, Attempt, Edits, Trial
from icltools.errors import UserError
from icltools.records.edit import Edit
from icltools.retrieval.selection import Retriever
from icltools.scheduler import Steps
from icltools.tasks.example import Example

Site = Edit
"""A place that may be edited, as an edit that changes nothing yet."""

Sites = Callable[[Example], Sequence[Site]]
Moves = Callable[[Attempt, Edits, Site], Sequence[Edits]]
"""The ways to edit a site, given the edits that are already made."""
Cap = Callable[[Example, Edits], bool]
Constraint = Callable[[Example, Sequence[Edits]], Steps[list[Edits]]]
"""Keeps the candidates that it allows."""

EXHAUSTIVE_BATCH = 32
MAX_SETS = 100_000


@dataclass(frozen=True)
class Greedy:
    """Ranks the sites once, then takes each in turn and keeps its best move if that raises the objective."""

    sites: Sites
    probe: Callable[[Example, Site], Edit]
    """The edit whose effect measures a site's importance."""
    moves: Moves
    cap: Cap
    constraints: Sequence[Constraint] = ()

    def __call__(self, attempt: Attempt, best: Trial) -> Steps[Trial]:
        clean = attempt.clean
        sites = [site for site in self.sites(clean) if self.cap(clean, (site,))]
        probes = yield from attempt.judge([(self.probe(clean, site),) for site in sites], probe=True)
        for i in sorted(range(len(probes)), key=lambda i: -probes[i].objective):
            if best.met or attempt.out_of_budget:
                break
            site = sites[i]
            if any(edit.to(site.new) == site for edit in best.edits) or not self.cap(
                clean, (*best.edits, site)
            ):
                continue
            candidates = [best.edits + move for move in self.moves(attempt, best.edits, site)]
            candidates = [edits for edits in candidates if self.cap(clean, edits)]
            for constraint in self.constraints:
                candidates = yield from constraint(clean, candidates)
            best = best_of(best, *(yield from attempt.judge(candidates)))
        return best


@dataclass(frozen=True)
class Exhaustive:
    """Tries every set of moves within the cap, the smallest first. It stops at the first success."""

    sites: Sites
    moves: Moves
    cap: Cap

    def __call__(self, attempt: Attempt, best: Trial) -> Steps[Trial]:
        if attempt.budget is None and (count := self._count(attempt)) > MAX_SETS:
            raise UserError(
                f"--search exhaustive has {count:,} sets to try here, and the limit is {MAX_SETS:,}; "
                "lower --max-swaps, or give --query-budget"
            )
        candidates = self._candidates(attempt)
        while not (best.met or attempt.out_of_budget) and (
            batch := list(islice(candidates, EXHAUSTIVE_BATCH))
        ):
            trials = yield from attempt.judge(batch)
            best = next((trial for trial in trials if trial.met), None) or best_of(best, *trials)
        return best

    def _sizes(self, clean: Example) -> Iterator[int]:
        sites = self.sites(clean)
        return takewhile(lambda size: self.cap(clean, tuple(sites[:size])), range(1, len(sites) + 1))

    def _count(self, attempt: Attempt) -> int:
        sites = self.sites(attempt.clean)
        ways = max((len(self.moves(attempt, (), site)) for site in sites), default=0)
        return sum(comb(len(sites), size) * ways**size for size in self._sizes(attempt.clean))

    def _candidates(self, attempt: Attempt) -> Iterator[Edits]:
        sites = self.sites(attempt.clean)
        for size in self._sizes(attempt.clean):
            for chosen in combinations(sites, size):
                for moves in product(*(self.moves(attempt, (), site) for site in chosen)):
                    yield sum(moves, ())


def once(make: Callable[[Attempt], Edits], *, edits_demos: bool = False) -> Attack:
    """No search: the edits stand, whether or not they help."""

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        edits = make(attempt)
        return next(iter((yield from attempt.judge([edits] if edits else []))), clean)

    return Attack(search, adaptive=False, edits_demos=edits_demos, blind=make)


def best_of(*trials: Trial) -> Trial:
    """The earliest among equals, so that a move must be strictly better to be kept."""
    return max(trials, key=lambda trial: trial.merit)


def on_pool(change: Callable[[Attempt, Retriever], Retriever]) -> Attack:
    """No search: the pool is changed, and retrieval runs again."""

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        assert attempt.retriever is not None
        return next(iter((yield from attempt.judge_pool(change(attempt, attempt.retriever)))), clean)

    return Attack(search, adaptive=False, edits_pool=True)
