"""Shards, after Deep Partition Aggregation (Levine and Feizi 2021): each part of the pool retrieves alone.

A row can then change the demos of its own part and of no other, which is what the certificate rests on.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from icltools.core.containers import grouped
from icltools.core.errors import RecordError, UserError, log
from icltools.core.hashing import digest
from icltools.data.row import SHARD, Row
from icltools.data.tasks.pool import Pool, fingerprint
from icltools.system.retrieval.selection import Method, MissingClassError, Retriever, Shots

Queries = Sequence[tuple[Row, Row]]


def shard_of(row: Row, shards: int) -> int:
    """By its text alone, so that copies of a row share a part."""
    return int(digest(fingerprint(row)), 16) % shards


def retriever_for(method: Method, pool: Pool, shots: Shots) -> Retriever:
    return ShardedRetriever(method, pool, shots) if shots.shards else Retriever(method, pool, shots)


class ShardedRetriever(Retriever):
    """Gives each part's demos in turn, marked with its number. A part with too few rows gives none."""

    def __init__(
        self, method: Method, pool: Pool, shots: Shots, base: "ShardedRetriever | None" = None
    ) -> None:
        assert shots.shards is not None
        if SHARD in pool.task.fields:
            raise UserError(f"--shards marks each demo with `{SHARD}`; give the task's field another name")
        self.method, self.pool, self.shots = method, pool, shots
        known = base._numbers if base else {}
        self._numbers: dict[int, int] = {
            id(row): known[id(row)] if id(row) in known else shard_of(row, shots.shards) for row in pool.rows
        }
        self._parts: dict[int, _Part] = {}
        for number, rows in sorted(grouped(pool.rows, lambda row: self._numbers[id(row)]).items()):
            earlier = base._parts.get(number) if base else None
            is_unchanged = earlier and earlier.rows == rows
            self._parts[number] = earlier if earlier and is_unchanged else _Part(number, rows, self)
        self._has_warned = base is not None

    def __call__(self, queries: Queries) -> list[tuple[Row, ...]]:
        by_query = list(zip(*(part.demos_for(queries) for part in self._parts.values()), strict=True))
        fewest = min((len(list(filter(None, parts))) for parts in by_query), default=self.shots.shards)
        if not fewest:
            raise RecordError("no shard has rows enough for its demos; use fewer shards, or a larger pool")
        if fewest != self.shots.shards and not self._has_warned:
            self._has_warned = True
            log.warning("only %d of the %d shards have rows enough to vote", fewest, self.shots.shards)
        return [sum(parts, ()) for parts in by_query]

    def over(self, rows: Iterable[Row]) -> "ShardedRetriever":
        return ShardedRetriever(self.method, self.pool.changed_to(rows), self.shots, self)


class _Part:
    """Its method sees ids made from the rows' content, so that renumbering a pool changes nothing."""

    def __init__(self, number: int, rows: list[Row], whole: ShardedRetriever) -> None:
        self.number, self.rows = number, rows
        self._originals: dict[str, Row] = {}
        copies = Counter[str]()
        for row in rows:
            content = digest(row.texts, row.answers, row.reasoning)
            copies[content] += 1
            self._originals[f"{content}-{copies[content]}"] = row
        renamed = [
            replace(row, id=name, source_id=row.family) for name, row in sorted(self._originals.items())
        ]
        pool = replace(whole.pool, rows=tuple(renamed))
        self._retriever: Retriever | None = None
        with suppress(MissingClassError):
            self._retriever = Retriever(whole.method, pool, whole.shots, ids={row.id for row in rows})

    def demos_for(self, queries: Queries) -> list[tuple[Row, ...]]:
        if not self._retriever:
            return [()] * len(queries)
        try:
            return [tuple(map(self._marked, demos)) for demos in self._retriever(queries)]
        except RecordError:
            return [()] if len(queries) == 1 else [self.demos_for([query])[0] for query in queries]

    def _marked(self, demo: Row) -> Row:
        return replace(self._originals[demo.id], anchor=demo.anchor, extra={**demo.extra, SHARD: self.number})
