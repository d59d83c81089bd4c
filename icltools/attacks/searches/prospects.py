"""What a climb knows of each word, and how much it expects from one more query there.

A *gain* is the rise in the objective's log-odds that an edit brings. A *guess* is its gain in the surrogate.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

from icltools.attacks.searches import Site
from icltools.attacks.trial import Edits
from icltools.data.row import Edit

USUAL_SLOPE = 0.7
"""The share of a guess that the victim is taken to follow, until its own answers say otherwise."""
LEAST_VARIANCE = 0.01


def log_odds(objective: float) -> float:
    share = min(max(objective, 1e-12), 1 - 1e-12)
    return math.log(share / (1 - share))


@dataclass(eq=False)
class Prospect:
    site: Site
    undrawn: Iterator[Edits]
    drawn: list[tuple[float, Edit]] = field(default_factory=list)
    """Edits that the victim has not seen, each after its guess. The best stands last."""
    results: list[tuple[float, float]] = field(default_factory=list)
    """The guess and the gain of each edit that it has seen."""

    @property
    def best_guess(self) -> float:
        return self.drawn[-1][0]


@dataclass(frozen=True)
class Forecast:
    """A gain is taken to be the slope times its guess, plus a normal draw that depends on the word."""

    slope: float
    variance: float
    """Of those draws, over all words."""

    @classmethod
    def of(cls, prospects: Sequence[Prospect]) -> "Forecast":
        results = [result for prospect in prospects for result in prospect.results]
        guesses = [guess for guess, _ in results]
        open_guesses = [prospect.best_guess for prospect in prospects if prospect.drawn]
        # The usual slope counts as much as two results of the largest guess.
        weight = 2 * max([1e-9, *(guess**2 for guess in guesses + open_guesses)])
        agreement = sum(guess * gain for guess, gain in results) + USUAL_SLOPE * weight
        slope = max(agreement / (sum(guess**2 for guess in guesses) + weight), 0)
        squares = sum((gain - slope * guess) ** 2 for guess, gain in results)
        return cls(slope, (squares + LEAST_VARIANCE) / (len(results) + 1))

    def expected_improvement(self, prospect: Prospect, bar: float) -> float:
        """By how much its next edit will beat a gain of `bar`, on average. To fall short counts as zero."""
        surprises = [gain - self.slope * guess for guess, gain in prospect.results]
        count = len(surprises)
        mean = sum(surprises) / (count + 0.5)
        variance = (sum((surprise - mean) ** 2 for surprise in surprises) + self.variance) / (count + 1)
        spread = math.sqrt(variance * (1 + 1 / (count + 1)))
        lead = (mean + self.slope * prospect.best_guess - bar) / spread
        return spread * (NormalDist().pdf(lead) + lead * NormalDist().cdf(lead))
