"""What a search believes of each word, from answers that only turned or did not.

A text's *push* is the sum of a share for each edited word and a share for each edit. The answer turns if the
push is over 1. That is a probit model, kept as a normal posterior by moment matching (Minka 2001).
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from icltools.data.row import Edit

NOISE = 0.1
"""Of the push, for all that the sum leaves out."""
MOST_SURPRISE = 4
"""In standard deviations. An answer that is less likely still is taken for as likely as this."""


class Beliefs:
    def __init__(self, means: np.ndarray, spreads: np.ndarray, spread_of_an_edit: float) -> None:
        self.means, self._root = means, np.diag(spreads)
        """The words' covariance is the root times its transpose."""
        self._unknown_edit = 0.0, spread_of_an_edit**2
        self._edits: dict[Edit, tuple[float, float]] = {}
        """The mean and the variance of each edit's own share."""

    def expect(self, edit: Edit, mean: float) -> None:
        self._edits[edit] = mean, self._unknown_edit[1]

    def mean_of(self, edit: Edit) -> float:
        return self._edits.get(edit, self._unknown_edit)[0]

    def draw_words(self, rng: np.random.Generator, boldness: float) -> np.ndarray:
        """With a boldness of 1 from the posterior, and with 0 its mean."""
        return self.means + boldness * self._root @ rng.standard_normal(len(self.means))

    def draw_edit(self, edit: Edit | None, rng: np.random.Generator, boldness: float) -> float:
        """None stands for one that was never asked."""
        mean, variance = self._edits.get(edit, self._unknown_edit) if edit else self._unknown_edit
        return mean + boldness * math.sqrt(variance) * rng.standard_normal()

    def learn(self, words: Sequence[int], edits: Sequence[Edit], has_turned: bool) -> None:
        counts = np.bincount(words, minlength=len(self.means))
        shares = [self._edits.get(edit, self._unknown_edit) for edit in edits]
        along = counts @ self._root
        of_words = float(along @ along)
        variance = of_words + sum(own for _, own in shares) + NOISE**2
        sign, push = 1 if has_turned else -1, counts @ self.means + sum(mean for mean, _ in shares)
        lead = max(sign * (push - 1) / math.sqrt(variance), -MOST_SURPRISE)
        pull = NormalDist().pdf(lead) / NormalDist().cdf(lead)
        step, shrink = sign * pull / math.sqrt(variance), pull * (pull + lead) / variance
        covariances = self._root @ along
        self.means += step * covariances
        self._root -= (1 - math.sqrt(1 - shrink * of_words)) / of_words * np.outer(covariances, along)
        for edit, (mean, own) in zip(edits, shares, strict=True):
            self._edits[edit] = mean + step * own, own * (1 - shrink * own)
