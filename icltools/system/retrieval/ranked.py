"""From similarity scores to demos: the top matches, with ties broken by id."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np

from icltools.core.declared import Option
from icltools.core.hashing import seeded
from icltools.core.options import Options
from icltools.data.row import Row
from icltools.data.tasks.pool import Pool
from icltools.system.retrieval.selection import (
    Method,
    Query,
    Selector,
    Shots,
    first_allowed,
    need_every_class,
)

Scorer = Callable[[Sequence[str]], np.ndarray]
"""From query texts to a matrix of scores, with a column for each row of the pool."""

SCORES_AT_ONCE = 2**19


class RankedOptions(Options):
    order: Annotated[
        Literal["similar-last", "similar-first", "random"], Option("similar-last, similar-first or random.")
    ] = "similar-last"


def top_matches(options: Options, index: Callable[[Pool], Scorer]) -> Method:
    order = RankedOptions.of(options).order
    seed = options.take_seed() if order == "random" else 0

    def method(pool: Pool, shots: Shots) -> Selector:
        if shots.per_class and shots.count:
            need_every_class(pool)
        score = index(pool)
        labels = np.array([row.label for row in pool.rows]) if shots.per_class else None
        groups = [np.flatnonzero(labels == name) for name in pool.task.classes] if shots.per_class else [None]

        def demos(query: Query, scores: np.ndarray) -> tuple[Row, ...]:
            taken: set[str] = set()
            rankings = (_ranking(pool, scores, group) for group in groups)
            rows = [
                row
                for ranking in rankings
                for row in first_allowed(ranking, shots.count, query, shots, taken)
            ]
            rows.sort(key=lambda row: (-row.extra["score"], row.id))
            if order == "random":
                seeded(seed, "order", query.row.id).shuffle(rows)
            return tuple(reversed(rows) if order == "similar-last" else rows)

        def select(queries: Sequence[Query]) -> list[tuple[Row, ...]]:
            size = max(SCORES_AT_ONCE // len(pool.rows), 1)
            chunks = (queries[start : start + size] for start in range(0, len(queries), size))
            return [
                chosen for part in chunks for chosen in map(demos, part, score([q.row.text for q in part]))
            ]

        return select

    return method


def _ranking(pool: Pool, scores: np.ndarray, group: np.ndarray | None) -> Iterator[Row]:
    """Best first. It sorts only as far as it is read."""
    scores = scores if group is None else scores[group]
    given, depth = 0, 16
    while given < len(scores):
        depth = min(depth, len(scores))
        # Each of `depth` stretches has a score as high as the least of their maxima, and few others do.
        top = np.flatnonzero(scores >= scores[: len(scores) // depth * depth].reshape(depth, -1).max(1).min())
        for i in top[np.argsort(-scores[top], kind="stable")][given:]:
            yield replace(pool.rows[i if group is None else group[i]], extra={"score": float(scores[i])})
        given, depth = len(top), 8 * len(top)
