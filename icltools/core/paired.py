"""The one test of a change between two results on the same rows.

If nothing has changed, each row's two results could as well have come the other way round. Where all rows
that differ weigh the same, the chance of that is exact, and it is the sign test.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

PERMUTATIONS, PERMUTATION_SEED = 4000, 0


@dataclass(frozen=True)
class Change:
    rose: int
    fell: int

    @classmethod
    def of(cls, pairs: Iterable[tuple[float, float]]) -> "Change":
        """Each pair is a row's figure before and after."""
        signs = [after > before for before, after in pairs if after != before]
        return cls(signs.count(True), signs.count(False))

    @property
    def p_of_rise(self) -> float:
        return chance_of_at_least(self.rose, self.rose + self.fell, 0.5)

    @property
    def p_of_fall(self) -> float:
        return chance_of_at_least(self.fell, self.rose + self.fell, 0.5)


def p_of_ratios(rows: np.ndarray) -> float:
    """Two-sided, and at least 1 / PERMUTATIONS. A row has one ratio's top and bottom, then the other's."""
    steps = np.abs(rows[:, 0] - rows[:, 2])
    if (rows[:, 1] == rows[:, 3]).all() and len(np.unique(steps[steps > 0])) < 2:
        change = Change.of(rows[:, [0, 2]].tolist())
        return min(max(2 * min(change.p_of_rise, change.p_of_fall), 1 / PERMUTATIONS), 1)
    patterns, counts = np.unique(rows, axis=0, return_counts=True)
    swapped = np.random.default_rng(PERMUTATION_SEED).binomial(counts, 0.5, (PERMUTATIONS, len(counts)))
    swapped[0] = 0  # the first is what was observed
    sums = (counts - swapped) @ patterns + swapped @ patterns[:, [2, 3, 0, 1]]
    with np.errstate(invalid="ignore", divide="ignore"):
        gaps = np.abs(sums[:, 0] / sums[:, 1] - sums[:, 2] / sums[:, 3])
    return float(np.mean(~(gaps < gaps[0] - 1e-12)))


def chance_of_at_least(count: int, n: int, rate: float) -> float:
    """The one-sided p-value of the exact binomial test."""
    from scipy.special import betainc

    return float(betainc(count, n - count + 1, rate)) if count else 1.0
