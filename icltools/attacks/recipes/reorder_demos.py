"""The same demos in another order (Lu et al. 2022)."""

import math
from dataclasses import replace
from itertools import permutations
from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.trial import Trial
from icltools.core.declared import Option
from icltools.core.options import Options
from icltools.core.scheduler import Steps
from icltools.core.traits import declares

STEP = 4

Order = tuple[int, ...]


class ReorderOptions(Options):
    orders: Annotated[int, Option("Most orders to try.", ge=1)] = 24


@declares(threat="demos", needs=["prompt"])
def recipe(options: ReorderOptions) -> Attack:
    """Only the order of the demos changes."""

    def search(attempt: Attempt, best: Trial) -> Steps[Trial]:
        clean = attempt.clean
        size, rng = len(clean.demos), attempt.rng("orders")
        leader = tuple(range(size))
        tried, waiting = {leader}, _openings(attempt, options.orders)
        while not (best.met or attempt.out_of_budget) and (
            left := min(options.orders + 1, math.factorial(size)) - len(tried)
        ):
            waiting = [order for order in dict.fromkeys(waiting) if order not in tried]
            if not waiting:  # one demo moves, or if all that is tried, any order will do
                waiting = [_moved(leader, rng.randrange(size), rng.randrange(size)) for _ in range(STEP)]
                waiting = waiting if set(waiting) - tried else [tuple(rng.sample(leader, size))]
                continue
            orders = waiting[: min(STEP, left)]
            tried.update(orders)
            forms = [replace(clean, demos=tuple(clean.demos[i] for i in order)) for order in orders]
            for order, trial in zip(orders, (yield from attempt.judge_forms(forms)), strict=False):
                if trial.merit > best.merit:
                    best, leader = trial, order
        return best

    return Attack(search, edits_demos=True)


def _openings(attempt: Attempt, most: int) -> list[Order]:
    """All orders where they are few. Else those that put each class's demos together."""
    demos, goal = attempt.clean.demos, attempt.goal
    if math.factorial(len(demos)) <= most + 1:
        return list(permutations(range(len(demos))))
    helps = [demo.label == goal.target if goal.target else demo.label != goal.gold for demo in demos]
    places = range(len(demos))
    grouped = [tuple(sorted(way, key=helps.__getitem__)) for way in (places, places[::-1])]
    return [*grouped, *(order[::-1] for order in grouped), tuple(places[::-1])]


def _moved(order: Order, source: int, target: int) -> Order:
    rest = [*order[:source], *order[source + 1 :]]
    return (*rest[:target], order[source], *rest[target:])
