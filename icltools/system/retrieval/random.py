"""Plain ICL: a class-balanced random draw, which all queries share unless each is to have its own."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated

import numpy as np

from icltools.core.declared import Option
from icltools.core.hashing import digest, seeded
from icltools.core.options import Options
from icltools.core.traits import declares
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

FIRST_DEPTH = 16


class RandomOptions(Options):
    per_query: Annotated[bool | None, Option("Give each query a draw of its own.")] = None


@declares(gives=["fixed demos"])
def retriever(options: RandomOptions) -> Method:
    """A class-balanced draw. All queries share it, unless each is to have its own."""
    seed = options.take_seed()

    def method(pool: Pool, shots: Shots) -> Selector:
        # Ordered by a hash of the id, so that adding or rewriting rows leaves the rest of the draw alone.
        hashes = {row.id: int(digest(seed, "draw", row.id), 16) for row in pool.rows}
        shuffled = sorted(pool.rows, key=lambda row: hashes[row.id])
        by_class = {name: [row for row in shuffled if row.label == name] for name in pool.task.classes}
        queues = by_class if pool.task.kind.has_classes else {"": shuffled}
        shared_slots = _slots(pool, queues, shots, seed)
        keys = {name: np.array([hashes[row.id] for row in rows], np.uint64) for name, rows in queues.items()}

        def demos(query: Query) -> tuple[Row, ...]:
            if not options.per_query:
                return _drawn(shared_slots, queues, query, shots)
            # The id, unlike the text, stays the same when an attack edits the query.
            own_seed = int(digest(seed, query.row.id), 16)
            own_queues = {name: _reshuffled(rows, keys[name], own_seed) for name, rows in queues.items()}
            return _drawn(_slots(pool, queues, shots, own_seed), own_queues, query, shots)

        return lambda queries: [demos(query) for query in queries]

    return method


def _slots(pool: Pool, queues: Mapping[str, list[Row]], shots: Shots, seed: int) -> list[str]:
    """The class of each demo."""
    rng = seeded(seed, "slots")
    classes = rng.sample(list(queues), len(queues))
    slots = [classes[i % len(classes)] for i in range(shots.count * (len(classes) if shots.per_class else 1))]
    rng.shuffle(slots)
    if not all(queues[name] for name in slots):
        need_every_class(pool)
    return slots


def _drawn(
    slots: list[str], queues: Mapping[str, Iterable[Row]], query: Query, shots: Shots
) -> tuple[Row, ...]:
    """The first rows of each class, except that it passes over the query's own."""
    taken: set[str] = set()
    drawn = {
        name: first_allowed(queues[name], count, query, shots, taken)
        for name, count in Counter(slots).items()
    }
    return tuple(drawn[name].pop(0) for name in slots)


def _reshuffled(rows: list[Row], keys: np.ndarray, seed: int) -> Iterator[Row]:
    """In the order of a hash of each key and the seed (SplitMix64's). It sorts only as far as it is read."""
    mixed = keys ^ np.uint64(seed)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    given = 0
    while given < len(rows):
        depth = min(max(8 * given, FIRST_DEPTH), len(rows))
        first = np.argpartition(mixed, depth - 1)[:depth]
        yield from (rows[place] for place in first[np.argsort(mixed[first])][given:])
        given = depth
