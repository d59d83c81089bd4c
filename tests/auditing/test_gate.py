"""The gate's error rates, by simulation and against scipy."""

import random
from functools import cache
from statistics import median

import pytest
from scipy.stats import binom, binomtest

from icltools.auditing.gate import (
    class_side,
    early_interval,
    early_side,
    final_interval,
    final_side,
    soonest_stop,
)

early, final = cache(early_side), cache(final_side)


def simulated(rate, limit, rows, audits=2000):
    """Each audit's side, successes and records."""
    rng, endings = random.Random(0), []
    for _ in range(audits):
        successes = 0
        for n in range(1, rows + 1):
            successes += rng.random() < rate
            if side := early(successes, n, limit):
                break
        endings.append((side or final(successes, n, limit), successes, n))
    return endings


@pytest.mark.parametrize(("limit", "rows"), [(0.3, 200), (0.1, 200), (0.5, 40), (0.05, 400)])
def test_at_the_limit_at_most_one_in_twenty_passes_and_one_in_twenty_fails(limit, rows):
    sides = [side for side, _, _ in simulated(limit, limit, rows)]
    assert 0 < sides.count("under") / len(sides) <= 0.05
    assert 0 < sides.count("over") / len(sides) <= 0.05


def test_far_over_the_limit_it_fails_after_about_twenty_records():
    endings = simulated(0.65, 0.3, 200)
    assert {side for side, _, _ in endings} == {"over"}
    assert 12 <= median(n for _, _, n in endings) <= 22


def test_an_interval_holds_though_the_gate_chose_when_to_stop():
    intervals = [early_interval(successes, n) for _, successes, n in simulated(0.5, 0.3, 200, audits=400)]
    assert len([1 for low, high in intervals if low <= 0.5 <= high]) >= 0.95 * len(intervals)


@pytest.mark.parametrize("n", [1, 7, 30])
def test_the_rules_are_those_of_scipy(n):
    for successes in range(n + 1):
        stops = (n + 1) * binom.pmf(successes, n, 0.3) <= 0.03
        assert (early_side(successes, n, 0.3) is not None) == stops
        exact = binomtest(successes, n).proportion_ci(0.93)
        assert final_interval(successes, n) == pytest.approx(tuple(exact))


def test_no_batch_reaches_past_the_first_record_that_could_settle_it():
    more = soonest_stop(2, 5, 0.3, 50)
    assert early_side(2 + more, 5 + more, 0.3)
    assert not any(early_side(2 + hits, 5 + fewer, 0.3) for fewer in range(more) for hits in range(fewer + 1))


def test_a_class_whose_two_rows_both_fall_is_not_cleared():
    assert [class_side(broken, 2, 0, 2, 0.3, 4) for broken in (1, 2)] == ["under", None]
