"""Intervals and tests. The unit is the example: its repeats over seeds or templates move together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Z = 1.959963984540054
DRAWS = 4000
BOOTSTRAP_SEED = 0

Interval = list[float]


@dataclass(frozen=True)
class Ratio:
    """A mean over runs of sum(top) / sum(bottom). Both are examples by runs, 0 where a run lacks one."""

    top: np.ndarray
    bottom: np.ndarray

    def runs(self) -> list[float]:
        sums = zip(self.top.sum(0).tolist(), self.bottom.sum(0).tolist(), strict=True)
        return [top / bottom for top, bottom in sums if bottom]

    def value(self) -> float | None:
        runs = self.runs()
        return sum(runs) / len(runs) if runs else None

    def deviation(self) -> float | None:
        runs = self.runs()
        return float(np.std(runs, ddof=1)) if len(runs) > 1 else None

    def count(self) -> int:
        return int(self.bottom.any(1).sum())

    def interval(self) -> Interval | None:
        if (value := self.value()) is None:
            return None
        proportion = bool(((self.top >= 0) & (self.top <= self.bottom)).all())
        if proportion and (self.top.shape[1] == 1 or value in (0, 1)):
            return wilson(value, self.count())
        return _bounds(_resample([self])[0], self.count(), 0.0 if proportion else -1.0)

    def on(self, rows: np.ndarray) -> "Ratio":
        return Ratio(self.top[rows], self.bottom[rows])


def wilson(share: float, n: int) -> Interval:
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return [0.0 if share == 0 else centre - half, 1.0 if share == 1 else centre + half]


def change_interval(ours: Ratio, theirs: Ratio) -> Interval | None:
    """A paired bootstrap of the difference. Both cover the same examples, in the same order."""
    first, second = _resample([ours, theirs])
    return _bounds(first - second, min(ours.count(), theirs.count()), -1.0)


def permutation_p(ours: Ratio, theirs: Ratio) -> float:
    """Two-sided, from exchanging the two results of each example at random."""
    means = [part.mean(1) for ratio in (ours, theirs) for part in (ratio.top, ratio.bottom)]
    patterns, counts = np.unique(np.column_stack(means), axis=0, return_counts=True)
    swapped = np.random.default_rng(BOOTSTRAP_SEED).binomial(counts, 0.5, (DRAWS, len(counts)))
    swapped[0] = 0  # the first draw is what was observed
    sums = (counts - swapped) @ patterns + swapped @ patterns[:, [2, 3, 0, 1]]
    with np.errstate(invalid="ignore", divide="ignore"):
        gaps = np.abs(sums[:, 0] / sums[:, 1] - sums[:, 2] / sums[:, 3])
    return float(np.mean(~(gaps < gaps[0] - 1e-12)))


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, i in enumerate(np.argsort(p_values, kind="stable").tolist()):
        adjusted[i] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[i]))
    return adjusted


def _resample(ratios: Sequence[Ratio]) -> list[np.ndarray]:
    """Each ratio's value in each draw. Equal examples are drawn as counts, so a million cost little more."""
    parts = [part for ratio in ratios for part in (ratio.top, ratio.bottom)]
    patterns, counts = np.unique(np.hstack(parts), axis=0, return_counts=True)
    rng, total = np.random.default_rng(BOOTSTRAP_SEED), counts.sum()
    sums = np.vstack(
        [rng.multinomial(total, counts / total, 100) @ patterns.astype(float) for _ in range(DRAWS // 100)]
    )
    columns = np.split(sums, np.cumsum([part.shape[1] for part in parts])[:-1], axis=1)
    pairs = zip(columns[::2], columns[1::2], strict=True)
    return [np.ma.divide(top, bottom).mean(1).filled(np.nan) for top, bottom in pairs]


def _bounds(draws: np.ndarray, n: int, least: float) -> Interval | None:
    if not len(defined := draws[~np.isnan(draws)]):
        return None
    low, high = np.percentile(defined, [2.5, 97.5]).tolist()
    if not math.isclose(low, high, abs_tol=1e-12):
        return [low, high]
    # With no spread a bootstrap would claim certainty, but rare examples may have been missed.
    unseen = wilson(0, n)[1]
    return [max(low - unseen, min(low, least)), min(high + unseen, max(high, 1.0))]
