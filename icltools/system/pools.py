"""Pools and their indexes, each read once."""

from collections import deque
from os import PathLike
from pathlib import Path

from icltools.core.errors import UserError
from icltools.core.hashing import digest
from icltools.core.jsonl import Records, records_in
from icltools.core.options import Keeper
from icltools.core.plugins import check_allowed
from icltools.data.records import Stage
from icltools.data.tasks.pool import Pool
from icltools.models.naming import recorded_model
from icltools.system.retrieval.selection import Retriever, Selector, Shots
from icltools.system.retrieval.shards import retriever_for
from icltools.system.system import Demos

PoolSource = Path | str | Records
_latest_in_memory: deque[Pool] = deque(maxlen=8)
"""No record can point to such a pool, and an attack must still retrieve from it."""


class Pools(Keeper):
    def __init__(self) -> None:
        super().__init__()
        self._by_hashes: dict[str, Pool] = {}

    def pool(self, source: PoolSource) -> Pool:
        if isinstance(source, str | PathLike):
            stat = Path(source).stat() if str(source) != "-" else None
            pool = self.keep(
                (Pool, source, stat and (stat.st_ino, stat.st_mtime_ns)), lambda: Pool.read(source)
            )
        else:
            pool = Pool.of(records_in(source), "pool")
            _latest_in_memory.append(pool)
        self._by_hashes[digest(pool.identity)] = pool
        return pool

    def retriever(
        self, demos: Demos, seed: int, device: str | None
    ) -> tuple[Retriever, Stage, dict[str, str]]:
        """The retriever, its stage for the setup, and the files that its options name."""
        pool, spec = self._pool_of(demos), demos.retriever
        if demos.recorded and "embedder" in spec.options:
            spec = spec.with_options(
                embedder=recorded_model(spec.options["embedder"], demos.recorded["embedder"])
            )
            check_allowed(spec.options["embedder"])
        method, options = spec.build(seed, device=device, keeper=self)

        def index() -> tuple[Retriever, Stage]:
            return retriever_for(method if pool.rows else _no_demos, pool, demos.shots), demos.stage(
                pool, options
            )

        key = digest(spec.name, spec.code, options.used, pool.identity, pool.task.essentials, device)
        return *self.keep((Retriever, key, demos.shots), index), options.files

    def _pool_of(self, demos: Demos) -> Pool:
        pool, hashes = demos.pool, demos.recorded and demos.recorded["hashes"]
        if demos.recorded and demos.recorded["may_be_elsewhere"]:
            in_memory = (known for known in _latest_in_memory if known.identity == hashes)
            pool = self._by_hashes.get(digest(hashes)) or next(in_memory, pool)
            if isinstance(pool, str) and not Path(pool).is_file():
                raise UserError(
                    f"the pool {pool} is not there; if it has moved since `retrieve`, give --pool"
                )
        if pool is None:
            raise UserError("the pool was in memory, and this attack retrieves again; give it as `pool`")
        pool = pool if isinstance(pool, Pool) else self.pool(pool)
        if hashes and pool.identity != hashes:
            raise UserError("the pool has changed since `retrieve`; give the original as --pool")
        return pool


def _no_demos(pool: Pool, shots: Shots) -> Selector:
    """A guard with no shots holds no pool."""
    return lambda queries: [()] * len(queries)
