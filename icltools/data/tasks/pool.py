"""A pool: the labelled rows that demos and training examples come from. Also samples of it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from icltools.core.errors import UserError, located, log
from icltools.core.hashing import digest, digest_all
from icltools.core.jsonl import Reader, Record, place_of, until_a_stop
from icltools.data.records import last_stage, with_stage
from icltools.data.row import Row, is_choice
from icltools.data.tasks.catalog import task_of
from icltools.data.tasks.task import Task
from icltools.data.text import canonical, letters_of


@dataclass(frozen=True, eq=False)
class Pool:
    task: Task
    rows: tuple[Row, ...]
    """In the order of their ids, so that the order of a file changes nothing."""
    recipes: tuple[str, ...] = ()
    """Those that made its variants."""
    derived: bool = False
    """Whether an attack or a guard made it, so that its index is not kept on disk."""

    @classmethod
    def read(cls, path: str | Path) -> "Pool":
        return cls.of(Reader(path), str(path))

    @classmethod
    def of(cls, records: Iterable[Mapping[str, Any]], name: str = "the input") -> "Pool":
        task, rows, recipes = None, {}, set()
        for record in until_a_stop(records):
            with located(place_of(record)):
                own = task_of(record)
                task = task or own
                if not own.is_like(task):
                    raise UserError(f"the pool mixes the tasks {task.name} and {own.name}; keep one")
                if "attack" in record or "error" in record:
                    raise UserError("a pool takes no attacked or failed record; see `icl augment-dard`")
                row = task.row(record)
                if row.id in rows:
                    raise UserError("this id occurs twice in the pool; remove a copy, or rebuild the pool")
                rows[row.id] = row
                if row.source_id:
                    recipes.add(last_stage(record, "augment-dard").get("recipe", "other"))
        if task is None:
            raise UserError(f"{name}: the pool is empty; make one with `icl build-pool`")
        return cls(task, tuple(rows[key] for key in sorted(rows)), tuple(sorted(recipes)))

    @property
    def records(self) -> list[Record]:
        return [self.task.in_record(row.to_json(self.task.label_key)) for row in self.rows]

    def changed_to(self, rows: Iterable[Row]) -> "Pool":
        return Pool(self.task, tuple(sorted(rows, key=lambda row: row.id)), derived=True)

    @cached_property
    def identity(self) -> dict[str, str]:
        """Content hashes of the original rows and, apart, of the variants: so that a pool and its
        augmented form differ in one setting."""
        variants = [row for row in self.rows if row.source_id]
        return {
            "pool": _digest(row for row in self.rows if not row.source_id),
            "variants": f"{'+'.join(self.recipes)}@{_digest(variants)}" if variants else "none",
        }


def _digest(rows: Iterable[Row]) -> str:
    return digest_all(
        (row.id, row.texts, row.label, row.source_id, *row.others, *filter(None, [row.reasoning]))
        for row in rows
    )


def fingerprint(row: Row) -> str:
    """Equal despite case, spaces, punctuation, Unicode's spelling, and the order of any choices."""
    plain = [letters_of(text) or canonical(text) for text in row.texts.values()]
    own = len([name for name in row.texts if not is_choice(name)])
    return "\n".join(plain[:own] + sorted(plain[own:]))


def stratified(records: Sequence[Mapping[str, Any]], count: int, seed: int) -> set[str]:
    """The ids of a sample in the classes' proportions. A smaller sample is part of a larger one."""
    classes = defaultdict(list)
    for record in records:
        classes[str(record.get("label"))].append(str(record["id"]))
    # Each class is shuffled and spread evenly over (0, 1); the sample is whatever comes first.
    places = sorted(
        ((rank + 0.5) / len(ids), identity)
        for ids in classes.values()
        for rank, identity in enumerate(sorted(ids, key=lambda identity: digest(seed, "sample", identity)))
    )
    return {identity for _, identity in places[:count]}


def sampled(records: Sequence[Record], count: int, seed: int) -> list[Record]:
    """Records fresh from a table, with the sample noted in their one stage."""
    if count > len(records):
        log.warning("--sample %d is more than the %d rows, so all are kept", count, len(records))
    chosen, setup = stratified(records, count, seed), records[0]["setup"]
    setup = setup | {"stages": [setup["stages"][0] | {"sample": count, "sample_seed": seed}]}
    return [{**record, "setup": setup} for record in records if record["id"] in chosen]


def pool_and_test(
    records: Sequence[Mapping[str, Any]], test: int, seed: int
) -> tuple[list[Record], list[Record]]:
    task = Pool.of(records).task
    rows = [task.row(record) for record in records]
    if test >= len(rows):
        raise UserError(f"--test {test} leaves none of the {len(rows)} rows for the pool; give a smaller one")
    named = [{"id": row.id, **record} for row, record in zip(rows, records, strict=True)]
    chosen = stratified(named, test, seed)
    texts = {fingerprint(row) for row in rows if row.id in chosen}
    if shared := len([row for row in rows if row.id not in chosen and fingerprint(row) in texts]):
        log.warning("%d pool rows repeat a test text; `icl retrieve` never gives one to its own twin", shared)
    stage = {"stage": "split", "test": test, "split_seed": seed}
    staged = [(row.id in chosen, with_stage(record, stage)) for row, record in zip(rows, named, strict=True)]
    return (
        [record for tested, record in staged if not tested],
        [record for tested, record in staged if tested],
    )
