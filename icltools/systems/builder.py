"""Builds the systems that one command's records name. Each model, defence and retriever is built once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from icltools.backends.base import Backend, Source
from icltools.backends.naming import LOCAL
from icltools.basics.errors import UserError, log
from icltools.basics.hashing import digest
from icltools.defenses import DEFENSES, Defense
from icltools.defenses.mending import watched
from icltools.records.jsonl import Record
from icltools.records.row import Row
from icltools.records.setup import run_of, setup_of
from icltools.records.stages import DefendStage
from icltools.retrieval.selection import Retriever
from icltools.systems.model_settings import ModelSettings
from icltools.systems.models import ModelChooser
from icltools.systems.retrievers import Retrievers
from icltools.systems.system import System
from icltools.systems.workspace import PoolSource, Workspace
from icltools.tasks.example import Example, Prediction, Victim


class Builder:
    def __init__(
        self,
        model_options: Mapping[str, Any],
        workspace: Workspace | None = None,
        pool: PoolSource | None = None,
    ) -> None:
        """`pool` stands in for the pool that the records name."""
        self.models = ModelChooser(model_options, workspace)
        self.workspace = workspace or self.models.workspace
        self.device = self.models.given.get("device")
        self.retrievers = Retrievers(self.workspace, pool, self.device)
        self.victims: dict[tuple[int, str], Victim] = {}
        self._deployments: dict[str, Deployment] = {}
        self._replies: Path | None = None
        self._loaded: list[Backend] = []
        self._remembers = False

    def with_options(self, **model_options: Any) -> "Builder":
        """A builder for the same model with these options changed. The two share all that they load."""
        other = copy(self)
        other.models = ModelChooser({**self.models.given, **model_options}, self.models.workspace)
        other._deployments = {}
        return other

    def deploy(self, record: Mapping[str, Any]) -> "Deployment":
        """The record's system with this command's model in it. Nothing is loaded until it is used."""
        run = run_of(record)
        paths: Record = {
            name: run[name] for name in ("model", "pool", "embedder", "files", "called") if name in run
        }
        if (key := digest(record.get("task"), setup_of(record), paths)) not in self._deployments:
            system = System.of(record)
            chosen = self.models.choose(system.model, paths.get("model"))
            self._deployments[key] = Deployment(
                replace(system, model=chosen.settings), chosen.source, paths, self
            )
        return self._deployments[key]

    def load(self, source: Source) -> Backend:
        backend = source.load()
        if backend not in self._loaded:
            self._loaded.append(backend)
            backend._count_with(self.models.workspace.meter)
            backend._remember(self._remembers)
            if self._replies:
                backend.keep_replies(self._replies)
        return backend

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Inside, a loaded model computes no answer twice, whichever record or attack asks for it."""
        self._set_remembering(True)
        try:
            yield
        finally:
            self._set_remembering(False)

    def _set_remembering(self, is_on: bool) -> None:
        self._remembers = is_on
        for backend in self._loaded:
            backend._remember(is_on)

    def keep_replies(self, path: Path | None) -> None:
        """From now on, replies that cost money are kept in this file. None ends that."""
        self._replies = path
        for backend in self._loaded:
            backend.keep_replies(path)


@dataclass(frozen=True, eq=False)
class Deployment:
    """A system, with the means to run it on this machine."""

    system: System
    source: Source
    paths: Mapping[str, Any]
    """Where the files lie that the system names by their hashes."""
    builder: Builder

    @property
    def model(self) -> ModelSettings:
        assert self.system.model is not None
        return self.system.model

    @cached_property
    def facts(self) -> Record:
        """For a record's `run`: where the model ran, and what the user called its folder."""
        typed = self.builder.models.given.get("model")
        if typed is None or not self.model.name.startswith(LOCAL):
            return dict(self.source.run)
        return {**self.source.run, "called": {**self.paths.get("called", {}), self.model.name: str(typed)}}

    @cached_property
    def backend(self) -> Backend:
        template = self.system.template
        if self.model.details.get("chat") and "}" in template.closing and not template.reply_start:
            log.warning("--chat splits the template's JSON between two turns; give it a `reply_start`")
        return self.builder.load(self.source)

    def as_input(self, record: Record) -> Record:
        """An application has its own demos, so a record for one needs none."""
        return {"demos": [], **record} if self.model.is_app else record

    def victim(self, example: Example) -> Victim:
        """One object for all records that are answered alike, so that their queries share a batch."""
        anchors = any(demo.anchor for demo in example.demos) or self.system.can("anchors")
        retrieval = self.system.retrieval
        voting = [retrieval.options.get(name) for name in ("alpha", "neighbours")] if retrieval else []
        defenses = [defense.to_json() for defense in self.system.defenses]
        kind = self.system.task.kind
        has_shards = bool(self.system.shards)
        way = digest(self.model.to_json(), kind.needs, kind.metric, anchors and voting, defenses, has_shards)
        if (key := (id(self.backend), way)) not in self.builder.victims:
            self.builder.victims[key] = self.system.victim(self.backend, self.build_defense, anchors)
        return self.builder.victims[key]

    def retriever(self, record: Mapping[str, Any], may_freeze: bool) -> Retriever:
        """`may_freeze` says whether the attack could do with the record's own demos."""
        assert self.system.retrieval is not None
        try:
            return self.builder.retrievers.of(self.system.retrieval, record)
        except UserError as error:
            if may_freeze:
                error.args = (
                    f"{error}. Or give --retrieval frozen, so that an edited query keeps its demos",
                )
            raise

    def mended_query(self, example: Example) -> Row | None:
        """The query as the input defences hand it on, or None if they refuse it."""
        return self._mender(example)

    def readings(self, example: Example) -> list[Row]:
        """The forms of the query that the defences put to the model."""
        return [voter.query for voter in self.system.voters(example, self.build_defense)]

    @cached_property
    def _mender(self) -> Callable[[Example], Row | None]:
        return self.system.mender(self.build_defense)

    def build_defense(self, stage: DefendStage) -> Defense:
        if (key := digest(stage.to_json())) not in self._defenses:
            self._defenses[key] = self._new_defense(stage)
        return self._defenses[key]

    @cached_property
    def _defenses(self) -> dict[str, Defense]:
        return {}

    def _new_defense(self, stage: DefendStage) -> Defense:
        part = DEFENSES.recorded(stage.method, stage.code)
        defense, _ = part.build(
            stage.given(self.paths), device=self.builder.device, keeper=self.builder.models.workspace
        )
        if not DEFENSES.is_built_in(part.name):
            defense = partial(watched, defense)
        return lambda victim: partial(_checked, part.name, defense(victim))


def _checked(name: str, victim: Victim, examples: Sequence[Example]) -> list[Prediction]:
    """A defended victim's predictions. A label that is no answer, such as "rejected", is a refusal."""
    predictions = list(victim(examples))
    if len(predictions) != len(examples) or not all(isinstance(said, Prediction) for said in predictions):
        raise UserError(f"the defence {name} must give one Prediction for each example")
    return [
        said
        if said.is_unlisted or example.task.kind.is_answer(said.label, example.query)
        else replace(said, label=None, probs={}, certified=None)
        for example, said in zip(examples, predictions, strict=True)
    ]
