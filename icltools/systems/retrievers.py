"""The retriever that gave a record its demos, built again for an attack."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from icltools.backends.naming import recorded_model
from icltools.basics.errors import UserError
from icltools.basics.hashing import digest
from icltools.parts import consent
from icltools.records.demos import has_edited_demos
from icltools.records.setup import Stage, is_of_today, run_of
from icltools.records.stages import RetrieveStage
from icltools.retrieval import METHODS
from icltools.retrieval.selection import Retriever, Shots
from icltools.systems.workspace import PoolSource, Workspace
from icltools.tasks.example import Example
from icltools.tasks.pool import Pool


class Retrievers:
    def __init__(self, workspace: Workspace, pool: PoolSource | None, device: str | None) -> None:
        self._workspace, self._source, self._device = workspace, pool, device
        self._given: Pool | None = None
        self._built: dict[str, tuple[Retriever, Stage]] = {}

    def of(self, stage: RetrieveStage, record: Mapping[str, Any]) -> Retriever:
        if (key := digest(stage.to_json())) not in self._built:
            self._built[key] = self._build(stage, run_of(record))
        retriever, _ = self._built[key]
        if has_edited_demos(record, len(retriever.pool.task.classes)):
            raise UserError("this record's demos are not those that `icl retrieve` gave it; run that again")
        if not is_of_today(stage.options):
            _check_same_demos(record, retriever)
        return retriever

    def _build(self, stage: RetrieveStage, run: Mapping[str, Any]) -> tuple[Retriever, Stage]:
        pool, given = self._pool(stage, run.get("pool")), stage.given(run)
        if tuple(pool.identity.values()) != (stage.pool, stage.variants):
            raise UserError("the pool has changed since `retrieve`; give the original as --pool")
        if "embedder" in given:
            given["embedder"] = recorded_model(given["embedder"], run.get("embedder"))
            consent.check_allowed(given["embedder"])
        shots = Shots.of(stage.shots, stage.shots_per_class, stage.family_rule, stage.shards)
        return self._workspace.retriever(
            METHODS.recorded(stage.method, stage.code), pool, shots, given, self._device
        )[:2]

    def _pool(self, stage: RetrieveStage, path: str | None) -> Pool:
        if self._source is not None:
            self._given = self._given or self._workspace.pool(self._source)
            return self._given
        if known := self._workspace.known_pool(stage.pool, stage.variants):
            return known
        if not path:
            raise UserError("the pool was in memory, and this attack retrieves again; give it as `pool`")
        if not Path(path).is_file():
            raise UserError(f"the pool {path} is not there; if it has moved since `retrieve`, give --pool")
        return self._workspace.pool(path)


def _check_same_demos(record: Mapping[str, Any], retriever: Retriever) -> None:
    """Refuse a record whose demos today's retriever would not give. An attack would be credited with that."""
    example = Example.of(record)
    (demos,) = retriever([(example.query, example.query)])
    now = [demo.id for demo in demos[run_of(record).get("dropped_demos", 0) :]]
    if now != [demo.id for demo in example.demos]:
        raise UserError(
            "retrieval has been corrected since this record got its demos; run `icl retrieve` again"
        )
