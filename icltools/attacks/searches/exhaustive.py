"""Exhaustive search, which gives the true worst case."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice, product, takewhile
from math import comb

from icltools.attacks.attempt import Attempt
from icltools.attacks.searches import Cap, Moves, Sites
from icltools.attacks.trial import Edits, Trial, best_of
from icltools.core.errors import UserError
from icltools.core.scheduler import Steps
from icltools.data.tasks.example import Example

EXHAUSTIVE_BATCH = 32
MAX_SETS = 100_000


@dataclass(frozen=True)
class Exhaustive:
    """Tries every set of moves within the cap, the smallest first. It stops at the first success."""

    sites: Sites
    moves: Moves
    cap: Cap

    def __call__(self, attempt: Attempt, best: Trial) -> Steps[Trial]:
        if attempt.budget is None and (count := self.count(attempt)) > MAX_SETS:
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

    def count(self, attempt: Attempt) -> int:
        sites = self.sites(attempt.clean)
        ways = max((len(list(self.moves(attempt, (), site))) for site in sites), default=0)
        return sum(comb(len(sites), size) * ways**size for size in self._sizes(attempt.clean))

    def _candidates(self, attempt: Attempt) -> Iterator[Edits]:
        sites = self.sites(attempt.clean)
        for size in self._sizes(attempt.clean):
            for chosen in combinations(sites, size):
                for moves in product(*(self.moves(attempt, (), site) for site in chosen)):
                    yield sum(moves, ())
