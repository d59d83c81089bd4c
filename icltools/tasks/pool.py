"""A pool: the labelled rows that demos and training examples come from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from icltools.basics.errors import UserError, located
from icltools.basics.hashing import digest_all
from icltools.records.jsonl import Reader, Record, place_of
from icltools.records.row import Row, is_choice
from icltools.records.setup import last_stage
from icltools.records.stop import until_a_stop
from icltools.records.text import canonical, letters_of
from icltools.tasks.catalog import task_of
from icltools.tasks.task import Task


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
                if own is not task and own.essentials != task.essentials:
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
