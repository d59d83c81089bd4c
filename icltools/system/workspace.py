"""The one owner of what is slow to load, and the one way to start a system."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

from icltools.core.containers import among
from icltools.core.errors import located
from icltools.core.hashing import digest
from icltools.core.jsonl import place_of
from icltools.data.records import run_of, setup_of
from icltools.data.tasks.pool import Pool
from icltools.system.models import ModelChoice, Models
from icltools.system.pools import Pools, PoolSource
from icltools.system.running import Running
from icltools.system.system import System

Progress = Callable[[Iterable[Any], str, int | None], Iterable[Any]]
"""Wraps the results of a slow stage, given what it does and how many there will be."""
Watch = Callable[[str, int, int, float | None], None]
"""Is told a threat's name, its rows so far and at most, and its ASR."""


class Workspace(Pools):
    """Calls that share one load each thing once. Its memory is freed when nothing refers to it any more."""

    def __init__(self, progress: Progress | None = None) -> None:
        super().__init__()
        self.watch: Watch | None = None
        self.progress: Progress = progress or (lambda items, what, total: items)

    def start(self, system: System, models: Models | None = None) -> Running:
        """Nothing is loaded until it is used. Systems that share their `models` share batches and replies."""
        return Running(system, self, models or Models(self))

    def with_another(
        self, running: Running, other: ModelChoice, record: Mapping[str, Any] | None = None
    ) -> Running:
        """The same system around another model. That inherits its settings from any `record`."""
        models = Models(other.keeper or running.models.keeper, running.models.device)
        return self.start(replace(running.system, model=other.spec(record)), models)

    def models_for(self, choice: ModelChoice) -> Models:
        """Each command names its model anew, since a file or a folder may have changed."""
        return Models(choice.keeper or self, choice.given.get("device"))


class RecordedSystems:
    """The systems that one command's records have been through, with that command's model in them."""

    def __init__(
        self,
        model_options: Mapping[str, Any],
        workspace: Workspace | None = None,
        pool: PoolSource | None = None,
    ) -> None:
        """`pool` stands in for the pool that the records name."""
        self.choice = ModelChoice(model_options)
        self.workspace = workspace or Workspace()
        self.models = self.workspace.models_for(self.choice)
        self._pool: Pool | str | None = None
        if pool is not None:
            self._pool = str(pool) if isinstance(pool, str | PathLike) else self.workspace.pool(pool)
        self._started: dict[str, Running] = {}

    def __call__(self, record: Mapping[str, Any]) -> Running:
        with located(place_of(record)):
            paths = among(run_of(record), ("model", "pool", "embedder", "files"))
            if (key := digest(record.get("task"), setup_of(record), paths)) not in self._started:
                system = System.of(record, None, self._pool)
                system = replace(system, model=self.choice.spec(record))
                self._started[key] = self.workspace.start(system, self.models)
        return self._started[key]
