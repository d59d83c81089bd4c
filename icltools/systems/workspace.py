"""The one owner of what is slow to load: models, embedders, pools and indexes."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from icltools.basics.hashing import digest
from icltools.parts.catalog import Part
from icltools.parts.options import Keeper
from icltools.records.setup import METHODS_VERSION, Stage
from icltools.records.sources import Records, records_in
from icltools.records.stages import RetrieveStage
from icltools.retrieval.selection import Retriever, Shots
from icltools.retrieval.shards import retriever_for
from icltools.tasks.pool import Pool

PoolSource = Path | str | Records
Progress = Callable[[Iterable[Any], str, int | None], Iterable[Any]]
"""Wraps the results of a slow stage, given what it does and how many there will be."""

_latest_in_memory: deque[Pool] = deque(maxlen=8)
"""No record can point to such a pool, and an attack must still retrieve from it."""


class Workspace(Keeper):
    """Calls that share one load each thing once. Its memory is freed when nothing refers to it any more."""

    def __init__(self, progress: Progress | None = None) -> None:
        super().__init__()
        self.progress: Progress = progress or (lambda items, what, total: items)
        self.pools: dict[tuple[str | None, str], Pool] = {}
        """By the hashes that a record's setup has for them."""

    def pool(self, source: PoolSource) -> Pool:
        if isinstance(source, str | PathLike):
            stat = Path(source).stat() if str(source) != "-" else None
            pool = self.keep(
                (Pool, source, stat and (stat.st_ino, stat.st_mtime_ns)), lambda: Pool.read(source)
            )
        else:
            pool = Pool.of(records_in(source), "pool")
            _latest_in_memory.append(pool)
        self.pools[pool.identity["pool"], pool.identity["variants"]] = pool
        return pool

    def known_pool(self, rows: str | None, variants: str) -> Pool | None:
        """By the hashes that a record's setup has for it."""
        fitting = (pool for pool in _latest_in_memory if tuple(pool.identity.values()) == (rows, variants))
        return self.pools.get((rows, variants)) or next(fitting, None)

    def retriever(
        self, part: Part, pool: Pool, shots: Shots, given: Mapping[str, Any], device: str | None = None
    ) -> tuple[Retriever, Stage, Mapping[str, str]]:
        """A retriever on this pool, its stage for the setup, and the files that its options name."""
        method, options = part.build(given, device=device, keeper=self)

        def index() -> tuple[Retriever, Stage]:
            retriever = retriever_for(method, pool, shots)
            if shots.shards:
                options.note(shards=shots.shards)
            stage = RetrieveStage(
                method=part.name,
                code=part.code,
                declared=part.stated_traits,
                shots=None if shots.per_class else shots.count,
                shots_per_class=shots.count if shots.per_class else None,
                pool=pool.identity["pool"],
                variants=pool.identity["variants"],
                family_rule=shots.family_rule,
                options=options.used | METHODS_VERSION,
            )
            return retriever, stage.to_json()

        key = digest(part.name, part.code, options.used, pool.identity, pool.task.essentials, device)
        return *self.keep((Retriever, key, shots), index), options.files


@dataclass(frozen=True)
class Model:
    """What `load_model` gives: a model's options, and the workspace that holds it."""

    options: Mapping[str, Any]
    workspace: Workspace
