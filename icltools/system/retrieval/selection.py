"""What every retriever shares: how many demos it gives, and which rows may not be among them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from icltools.core.errors import RecordError, UserError
from icltools.data.row import Row
from icltools.data.tasks.pool import Pool, fingerprint

DEFAULT_SHOTS = 8


@dataclass(frozen=True)
class Shots:
    count: int
    per_class: bool = False
    family_rule: bool = True
    shards: int | None = None
    """If set, so many parts of the pool each give `count` demos."""

    @classmethod
    def of(
        cls, in_all: int | None, per_class: int | None, family_rule: bool = True, shards: int | None = None
    ) -> "Shots":
        if in_all is not None and per_class is not None:
            raise UserError("give --shots or --shots-per-class, not both")
        count = next(given for given in (per_class, in_all, DEFAULT_SHOTS) if given is not None)
        if shards and not count:
            raise UserError("--shards needs demos; give --shots 1 or more")
        return cls(count, per_class is not None, family_rule, shards)

    def to_json(self) -> dict[str, int | None]:
        in_all, per_class = (None, self.count) if self.per_class else (self.count, None)
        return {"shots": in_all, "shots_per_class": per_class}


class MissingClassError(UserError):
    """The pool has no row of some class."""


@dataclass(frozen=True)
class Query:
    row: Row
    barred: frozenset[str]
    """The families that would give its answer away."""


Selector = Callable[[Sequence[Query]], list[tuple[Row, ...]]]
"""From queries to their demos, in prompt order."""

Method = Callable[[Pool, Shots], Selector]


class Retriever:
    """A method at work on one pool."""

    def __init__(
        self,
        method: Method,
        pool: Pool,
        shots: Shots,
        base: "Retriever | None" = None,
        ids: set[str] | None = None,
    ) -> None:
        """`base` is a retriever on much the same rows, whose work on them is used again.

        `ids` are those that the user gave the rows, if the pool has them under others.
        """
        if shots.per_class:
            pool.task.require_classes("--shots-per-class")
        self.method, self.pool, self.shots = method, pool, shots
        self._select = method(pool, shots)
        self._ids = ids or {row.id for row in pool.rows}
        self._families = defaultdict(list)
        known = base._fingerprints if base else {}
        for row in pool.rows:
            self._families[known.get(id(row)) or fingerprint(row)].append(row.family)

    @cached_property
    def _fingerprints(self) -> dict[int, str]:
        """By each row's identity, which holds since the pool keeps its rows."""
        return {id(row): fingerprint(row) for row in self.pool.rows}

    def __call__(self, queries: Sequence[tuple[Row, Row]]) -> list[tuple[Row, ...]]:
        """Each query comes with its unedited form, whose rows in the pool are barred too."""
        return self._select([Query(row, self._barred(row) | self._barred(clean)) for row, clean in queries])

    def over(self, rows: Iterable[Row]) -> "Retriever":
        """The same retriever on a changed pool."""
        return Retriever(self.method, self.pool.changed_to(rows), self.shots, self)

    def _barred(self, row: Row) -> frozenset[str]:
        families = set(self._families.get(fingerprint(row), ()))
        # An equal id proves nothing, since two files may both count from 0. A `source_id` is a claim of kin.
        if row.source_id or row.id not in self._ids:
            families.add(row.family)
        return frozenset(families)


def need_every_class(pool: Pool) -> None:
    if absent := sorted(set(pool.task.classes) - {row.label for row in pool.rows}):
        raise MissingClassError(
            f"the pool has no row of the class {absent[0]}, and demos are taken from each class; "
            "add some, or take the class out of the task"
        )


def first_allowed(
    ranking: Iterable[Row], count: int, query: Query, shots: Shots, taken: set[str]
) -> list[Row]:
    """The first `count` rows that may stand in this query's prompt. Their families are added to `taken`."""

    def allowed(row: Row) -> bool:
        if row.family in query.barred or (shots.family_rule and row.family in taken):
            return False
        taken.add(row.family)
        return True

    rows = list(islice(filter(allowed, ranking), count))
    if len(rows) < count:
        raise RecordError(
            f"the pool has {len(rows)} usable rows where {count} are needed (the query's own row and further "
            "variants of one row don't count, and classes may be drawn apart); "
            "use fewer shots or a larger pool"
        )
    return rows
