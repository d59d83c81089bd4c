"""Plain ICL: one class-balanced draw, shared by all queries."""

from collections import Counter
from collections.abc import Sequence

from icltools.basics.hashing import digest, seeded
from icltools.parts.options import Options
from icltools.parts.traits import declares
from icltools.records.row import Row
from icltools.retrieval.selection import Method, Query, Selector, Shots, first_allowed, need_every_class
from icltools.tasks.pool import Pool


@declares(gives=["fixed demos"])
def retriever(options: Options) -> Method:
    """One class-balanced draw, shared by all queries."""
    seed = options.take_seed()

    def method(pool: Pool, shots: Shots) -> Selector:
        # Ordered by a hash of the id, so that adding or rewriting rows leaves the rest of the draw alone.
        shuffled = sorted(pool.rows, key=lambda row: digest(seed, "draw", row.id))
        by_class = {name: [row for row in shuffled if row.label == name] for name in pool.task.classes}
        queues = by_class if pool.task.kind.has_classes else {"": shuffled}
        rng = seeded(seed, "slots")
        classes = rng.sample(list(queues), len(queues))
        slots = [
            classes[i % len(classes)] for i in range(shots.count * (len(classes) if shots.per_class else 1))
        ]
        rng.shuffle(slots)
        if not all(queues[name] for name in slots):
            need_every_class(pool)

        def demos(query: Query) -> tuple[Row, ...]:
            taken: set[str] = set()
            drawn = {
                name: first_allowed(queues[name], count, query, shots, taken)
                for name, count in Counter(slots).items()
            }
            return tuple(drawn[name].pop(0) for name in slots)

        def select(queries: Sequence[Query]) -> list[tuple[Row, ...]]:
            return [demos(query) for query in queries]

        return select

    return method
