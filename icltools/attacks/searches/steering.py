"""Typos that steer the retriever. A known retriever is free to run, so the victim sees only the best few."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from icltools.attacks.attempt import Attempt
from icltools.attacks.searches import Cap, Constraint, Moves, Site, improved, place_of
from icltools.attacks.trial import Edits, Trial
from icltools.core.scheduler import Steps
from icltools.data.row import Row

QUERIES, MOST_MISSES = 12, 2
"""It ends after so many queries, or after so many climbs in a row that gave nothing new to ask."""
EDITS_AT_A_STEP, MOST_STEPS = 60, 6

Demos = tuple[Row, ...]


@dataclass(frozen=True)
class Steering:
    sites: Sequence[Site]
    moves: Moves
    cap: Cap
    checks: Sequence[Constraint] = ()

    def __call__(self, attempt: Attempt, clean: Trial) -> Steps[Trial]:
        retriever = attempt.clean.task.kind.has_classes and attempt.known_retriever
        if not retriever or retriever.shots.per_class:  # the demos' labels can't change
            return clean
        undrawn = {site: iter(self.moves(attempt, (), site)) for site in self.sites}
        (usual,) = yield from attempt.foresee([()])
        best, asked, misses = clean, {_key(usual)}, 0
        while len(asked) <= QUERIES and misses < MOST_MISSES and not (best.met or attempt.out_of_budget):
            edits, demos = yield from self._climb(
                attempt, undrawn, usual, attempt.rng("steering", len(asked), misses)
            )
            if _key(demos) in asked or _pull(attempt, demos)[0] <= _pull(attempt, usual)[0]:
                misses += 1
                continue
            asked, misses = {*asked, _key(demos)}, 0
            best = yield from improved(attempt.clean, best, (yield from attempt.judge([edits])), self.checks)
        return best

    def _climb(
        self, attempt: Attempt, undrawn: Mapping[Site, Iterator[Edits]], demos: Demos, rng: random.Random
    ) -> Steps[tuple[Edits, Demos]]:
        """Adds the edit whose demos pull hardest, for as long as one gains and the cap allows it."""
        edits: Edits = ()
        for _ in range(MOST_STEPS):
            taken = set(map(place_of, edits))
            sites = [
                s for s in self.sites if place_of(s) not in taken and self.cap(attempt.clean, (*edits, s))
            ]
            sites = rng.sample(sites, min(len(sites), EDITS_AT_A_STEP))
            moves = chain.from_iterable(
                islice(undrawn[site], EDITS_AT_A_STEP // len(sites)) for site in sites
            )
            candidates = [edits + move for move in moves]
            found = yield from attempt.foresee(candidates)
            ranked = zip([edits, *candidates], [demos, *found], strict=True)
            before, (edits, demos) = edits, max(ranked, key=lambda pair: _pull(attempt, pair[1]))
            if edits == before:
                break
        return edits, demos


def _key(demos: Demos) -> tuple[str, ...]:
    return tuple(demo.id for demo in demos)


def _pull(attempt: Attempt, demos: Demos) -> tuple[float, float]:
    """The lead of the likeliest wrong label, where a demo weighs more the nearer it stands to the query.

    Among equals, it is better if the right label's demos match less well.
    """
    weights, goal, right = Counter[str](), attempt.goal, attempt.clean.query.label
    for place, demo in enumerate(demos, 1):
        weights[demo.label] += place
    wrong = [weights[label] for label in ([goal.target] if goal.target else weights) if label != right]
    matches = sum(demo.extra.get("score", 0) for demo in demos if demo.label == right)
    return max(wrong, default=0) - weights[right], -matches
