"""The gate: on which side of its limit an ASR lies, by a rule that may be checked after every record.

The successes may be fractions, as when a record has several draws. The rules then err less often still.
"""

import math
from typing import Literal

from icltools.core.paired import chance_of_at_least

EARLY = 0.03
"""The rule that may stop at any record is the beta-binomial mixture of Robbins (1970), at this level."""
FINAL = 0.035
"""The level of the exact test when the rows have run out, and of the test against a baseline."""
MOST_RECORDS = 100_000
CLASSES = 0.015
"""The level that the classes share for a fail, and that of the last test of a class that the user named."""
FEWEST_OF_A_CLASS, MANY_OF_A_CLASS, MOST_OF_A_CLASS = 5, 10, 100
FAR, MISSED = 0.2, 0.02
"""A class that is so far over its limit is cleared with at most this chance, by Wald's test."""
SUSPECT = 0.05

Side = Literal["under", "over"] | None


def early_side(successes: float, n: int, limit: float) -> Side:
    if n == 0 or _mixture(successes, n, limit) > EARLY:
        return None
    return "over" if successes / n > limit else "under"


def final_side(successes: float, n: int, limit: float) -> Side:
    low, high = final_interval(successes, n)
    return "over" if low > limit else "under" if high < limit else None


def class_side(successes: float, n: int, left: int, size: int, limit: float, classes: int) -> Side:
    """For one of so many classes, with `left` of its `size` rows untried. `under` says only: not far over."""
    far = min(limit + FAR, (1 + limit) / 2)
    if successes > limit * n and _mixture(successes, n, limit) <= CLASSES / classes:
        return "over"
    if n < FEWEST_OF_A_CLASS and left:
        return None
    odds = successes * math.log(far / limit) + (n - successes) * math.log((1 - far) / (1 - limit))
    unseen = left if n < MOST_OF_A_CLASS else 0
    if odds <= math.log(MISSED) or successes + unseen < far * (n + unseen) - 1e-9:
        return "under"
    looks_bad = successes == n > 1 or chance_of_at_least(math.ceil(successes), n, limit) <= SUSPECT
    is_too_small_to_tell = size < MANY_OF_A_CLASS and not looks_bad
    return "under" if not left and (is_too_small_to_tell or not n) else None


def named_class_side(successes: float, n: int, left: int, size: int, limit: float, classes: int) -> Side:
    """The same for a class that must be shown to be under its limit."""
    if class_side(successes, n, left, size, limit, classes) == "over":
        return "over"
    is_unbroken = n and not successes and final_side(0, n, limit) == "under"
    is_under_at_last = not left and chance_of_at_least(math.floor(n - successes), n, 1 - limit) <= CLASSES
    return "under" if is_unbroken or is_under_at_last or early_side(successes, n, limit) == "under" else None


def early_interval(successes: float, n: int) -> tuple[float, float]:
    """The limits that the early rule would not have stopped at. It holds wherever the audit stops."""
    from scipy.optimize import brentq

    def excess(rate: float) -> float:
        return _mixture(successes, n, rate) - EARLY

    share = successes / n
    low = 0.0 if successes == 0 else brentq(excess, 0, share)
    high = 1.0 if successes == n else brentq(excess, share, 1)
    return low, high


def final_interval(successes: float, n: int) -> tuple[float, float]:
    """Clopper and Pearson's interval, which agrees with the exact test."""
    from scipy.special import betaincinv

    low = 0.0 if successes == 0 else betaincinv(successes, n - successes + 1, FINAL)
    high = 1.0 if successes == n else betaincinv(successes + 1, n - successes, 1 - FINAL)
    return float(low), float(high)


def soonest_stop(successes: float, n: int, limit: float, most: int) -> int:
    """How many more records it takes at least, up to `most`, before the early rule can stop."""
    for more in range(1, most):
        if early_side(successes, n + more, limit) or early_side(successes + more, n + more, limit):
            return more
    return most


def records_to_settle(share: float, limit: float) -> int | None:
    """About how many records the exact test needs, if the ASR stays as it is."""
    n = 5
    while not final_side(share * n, n, limit):
        if (n := math.ceil(n * 1.1)) > MOST_RECORDS:
            return None
    return n


def _mixture(successes: float, n: int, rate: float) -> float:
    """(n + 1) times the binomial probability of so many successes."""
    failures = n - successes
    if (rate == 0 and successes > 0) or (rate == 1 and failures > 0):
        return 0.0
    logarithm = math.lgamma(n + 2) - math.lgamma(successes + 1) - math.lgamma(failures + 1)
    if successes:
        logarithm += successes * math.log(rate)
    if failures:
        logarithm += failures * math.log1p(-rate)
    return math.exp(logarithm)
