"""Intervals and tests. They cover two things that could have come out otherwise: the examples, whose repeats
over seeds or templates move together, and the draws of demos."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean, variance

import numpy as np

from icltools.core.jsonl import Record
from icltools.core.paired import PERMUTATIONS, p_of_ratios

LEVEL = 0.05
Z = NormalDist().inv_cdf(1 - LEVEL / 2)

Interval = list[float]
Spread = list[tuple[float, int]]
"""For each independent set of draws, the variance of their mean and their number."""


@dataclass(frozen=True)
class Design:
    """For each run, the setup that it repeats (a template, say) and its draw. Setups weigh the same."""

    setups: tuple[Hashable, ...]
    draws: tuple[Hashable, ...]

    def weights(self, sizes: np.ndarray) -> np.ndarray:
        """Of each run. One whose denominator has the size 0 does not count."""
        defined = sizes > 0
        setups = [setup for setup, counts in zip(self.setups, defined, strict=True) if counts]
        shares = [
            1 / setups.count(setup) / len(set(setups)) if counts else 0.0
            for setup, counts in zip(self.setups, defined, strict=True)
        ]
        return np.array(shares)

    def by_draw(self, values: Sequence[float | None]) -> dict[Hashable, float]:
        """The figure under each draw. A setup that lacks the draw stands in with its mean."""
        table: dict[Hashable, dict[Hashable, list[float]]] = defaultdict(lambda: defaultdict(list))
        for setup, draw, value in zip(self.setups, self.draws, values, strict=True):
            if value is not None:
                table[setup][draw].append(value)
        means = [{draw: fmean(run_group) for draw, run_group in runs.items()} for runs in table.values()]
        draws = {draw for runs in means for draw in runs} - {None}
        return {draw: fmean(runs.get(draw, fmean(runs.values())) for runs in means) for draw in draws}


@dataclass(frozen=True)
class Ratio:
    """A mean over runs of sum(top) / sum(bottom). Both are examples by runs, 0 where a run lacks one."""

    top: np.ndarray
    bottom: np.ndarray
    design: Design
    paired: bool = False
    """Whether it is a difference of two shares, which is so in any case where `top` has a -1."""

    def runs(self) -> list[float | None]:
        sums = zip(self.top.sum(0).tolist(), self.bottom.sum(0).tolist(), strict=True)
        return [top / bottom if bottom else None for top, bottom in sums]

    def value(self) -> float | None:
        weights = self.design.weights(self.bottom.sum(0))
        if not weights.any():
            return None
        runs = [run_group for run_group in self.runs() if run_group is not None]
        return (
            sum(runs) / len(runs) if np.ptp(weights[weights > 0]) == 0 else float(weights[weights > 0] @ runs)
        )

    def deviation(self) -> float | None:
        runs = [run_group for run_group in self.runs() if run_group is not None]
        return math.sqrt(variance(runs)) if len(runs) > 1 else None

    def count(self) -> int:
        return int(self.bottom.any(1).sum())

    def by_draw(self) -> dict[Hashable, float]:
        return self.design.by_draw(self.runs())

    def influence(self) -> np.ndarray:
        """How far each example moves the figure. The sum of the squares is its variance over examples."""
        value, sizes = self.value(), self.bottom.sum(0)
        scales = self.design.weights(sizes) / np.maximum(sizes, 1)
        return sum(
            (
                scale * (top - value * bottom)
                for scale, top, bottom in zip(scales, self.top.T, self.bottom.T, strict=True)
            ),
            np.zeros(len(self.top)),
        )

    def interval(self) -> Interval | None:
        if (value := self.value()) is None:
            return None
        noise, spread = float(np.square(self.influence()).sum()), _spread(self.by_draw())
        if not self.paired and (self.top >= 0).all():
            return _widened(value, wilson(value, self.count(), noise), spread, 0, 1)
        return _widened(value, bonett_price(value, self.count(), noise), spread, self.least(), 1)

    def needs(self, margin: float) -> tuple[int, int | None] | None:
        """About how many examples and draws would make the interval ± `margin`. It never asks for fewer."""
        if not (
            interval := replace(
                self, design=replace(self.design, draws=(None,) * self.top.shape[1])
            ).interval()
        ):
            return None
        count, spread = self.count(), _spread(self.by_draw())
        now = ((interval[1] - interval[0]) / 2) ** 2 * (1 + Z**2 / count)  # without Wilson's shrinking
        # Each of the two parts may take half of the squared margin, and whatever the other leaves.
        for_examples = max(margin**2 / 2, margin**2 - _squared_margin(spread))
        examples = math.ceil(len(self.top) * max(now / for_examples, 1))
        if not spread:
            return examples, None
        ((of_mean, draws),), left = spread, margin**2 - min(now, for_examples)
        wanted = max(draws, int(Z**2 * of_mean * draws / max(left, 1e-12)))
        while _squared_margin([(of_mean * draws / wanted, wanted)]) > left * (1 + 1e-9):
            wanted += 1
        return examples, wanted

    def least(self) -> float:
        """An attack may mend more records than were right, so its ASR has no floor."""
        return -1 if (np.abs(self.top) <= self.bottom).all() else -math.inf

    def on(self, rows: np.ndarray) -> "Ratio":
        return replace(self, top=self.top[rows], bottom=self.bottom[rows])


def wilson(share: float, n: int, noise: float | None = None) -> Interval:
    """Wilson 1927. `noise`, the share's variance, stands for p(1 − p)/n where examples repeat over runs."""
    noise = share * (1 - share) / n if noise is None else noise
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    half = Z * math.sqrt(noise + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return [0.0 if share == 0 else centre - half, 1.0 if share == 1 else centre + half]


def bonett_price(difference: float, n: int, noise: float) -> Interval:
    """For paired shares (Bonett and Price 2012): Wald's, with one more example that moves each way."""
    centre, squares = n * difference / (n + 2), n**2 * noise + n * difference**2 + 2
    half = Z * math.sqrt((squares / (n + 2) - centre**2) / (n + 2))
    return [centre - half, centre + half]


@dataclass(frozen=True)
class Difference:
    """`ours` less `theirs`. Both cover the same examples, in the same order, and have a value."""

    ours: Ratio
    theirs: Ratio

    def value(self) -> float:
        return (self.ours.value() or 0.0) - (self.theirs.value() or 0.0)

    def interval(self) -> Interval:
        n, value = min(self.ours.count(), self.theirs.count()), self.value()
        signed = any((side.top < 0).any() for side in (self.ours, self.theirs))
        most = math.inf if signed else 1
        return _widened(value, bonett_price(value, n, self._noise()), self._spread(), -most, most)

    def p(self) -> tuple[float, bool]:
        """The two-sided p-value, and whether that is only a bound because no permutation went as far."""
        p, spread = self._permutation_p(), self._spread()
        is_bound = p == 1 / PERMUTATIONS
        if p == 1 or not any(run_group for run_group, _ in spread):
            return p, is_bound
        from scipy.optimize import brentq

        # The level at which the interval touches zero. Its part for the examples is sized by the permutation
        # test, which holds with few examples too.
        gap = abs(self.value())
        noise = self._noise() if is_bound else (gap / NormalDist().inv_cdf(1 - p / 2)) ** 2

        def excess(level: float) -> float:
            return NormalDist().inv_cdf(1 - level / 2) ** 2 * noise + _squared_margin(spread, level) - gap**2

        return (p, is_bound) if excess(p) <= 0 else (float(brentq(excess, p, 1)), False)

    def _noise(self) -> float:
        return float(np.square(self.ours.influence() - self.theirs.influence()).sum())

    def _spread(self) -> Spread:
        ours, theirs = self.ours.by_draw(), self.theirs.by_draw()
        if ours.keys() == theirs.keys():
            return _spread({draw: ours[draw] - theirs[draw] for draw in ours})
        return _spread(ours) + _spread(theirs)

    def _permutation_p(self) -> float:
        means = [
            part @ ratio.design.weights(ratio.bottom.sum(0))
            for ratio in (self.ours, self.theirs)
            for part in (ratio.top, ratio.bottom)
        ]
        return p_of_ratios(np.column_stack(means))


def holm(p_values: Sequence[float]) -> list[float]:
    from statsmodels.stats.multitest import multipletests

    return multipletests(p_values, method="holm")[1].tolist() if len(p_values) > 1 else list(p_values)


def _spread(by_draw: dict[Hashable, float]) -> Spread:
    return [(variance(by_draw.values()) / len(by_draw), len(by_draw))] if len(by_draw) > 1 else []


def _squared_margin(spread: Spread, level: float = LEVEL) -> float:
    if not spread:
        return 0.0
    from scipy.special import stdtrit  # Student's t, without the second that importing scipy.stats takes

    return sum(float(stdtrit(draws - 1, 1 - level / 2)) ** 2 * run_group for run_group, draws in spread)


def margin_of_mean(values: Sequence[float]) -> float:
    """Half the width of Student's interval."""
    return math.sqrt(_squared_margin(_spread(dict(enumerate(values)))))


def _widened(value: float, interval: Interval, spread: Spread, least: float, most: float) -> Interval:
    """Each side's distance becomes √(distance² + t²s²/k)."""
    low, high = interval
    if extra := _squared_margin(spread):
        low, high = (
            value - math.sqrt((value - low) ** 2 + extra),
            value + math.sqrt((high - value) ** 2 + extra),
        )
    return [float(max(low, least)), float(min(high, most))]


@dataclass(frozen=True)
class Correlation:
    value: float
    interval: Interval
    """Fisher's. It takes the templates as a sample of all that one might write."""
    templates: int


def mean_asr(summaries: Sequence[Record]) -> float:
    return fmean(summary["asr"] for summary in summaries)


def does_the_task(summary: Record) -> bool:
    """Whether its accuracy is shown to beat always giving the commonest class."""
    return summary["clean_accuracy_ci"][0] > (summary["majority_share"] or 0)


def asr_with_accuracy(summaries: Sequence[Record]) -> Correlation | None:
    """Pearson's correlation over the summaries, one for each template. None if a figure never varies.

    The backdoor paper's threat model has only the prompts that do the task, so the others are left out.
    """
    from scipy.stats import pearsonr

    summaries = list(filter(does_the_task, summaries))
    asrs = [summary["asr"] for summary in summaries]
    accuracies = [summary["clean_accuracy"] for summary in summaries]
    if len(set(asrs)) < 2 or len(set(accuracies)) < 2:
        return None
    found = pearsonr(accuracies, asrs)
    interval = [float(end) for end in found.confidence_interval(1 - LEVEL)]
    return Correlation(float(found.statistic), interval, len(summaries))
