"""A system at work. A guard wraps one, and every attack and audit asks one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

from icltools.core.containers import among
from icltools.core.errors import UserError, log
from icltools.core.hashing import digest
from icltools.core.jsonl import Record
from icltools.core.options import Options
from icltools.data.records import METHODS_VERSION, Stage, run_of, with_files, with_hash_of_demos
from icltools.data.row import Row
from icltools.data.tasks.catalog import with_id
from icltools.data.tasks.example import Example, Prediction, Victim
from icltools.data.tasks.pool import Pool
from icltools.models.base import Backend, Source
from icltools.models.naming import LOCAL
from icltools.system.defenses import Defense
from icltools.system.defenses.mending import watched
from icltools.system.defenses.vote import among_shards
from icltools.system.models import Models
from icltools.system.pools import Pools
from icltools.system.predict.predictors import predictor_for
from icltools.system.retrieval import METHODS
from icltools.system.retrieval.selection import Retriever, Shots
from icltools.system.spec import Spec
from icltools.system.system import System

if TYPE_CHECKING:  # a guard lacks its libraries
    from icltools.models.app.application import Application

STORE_ROWS, STORE_SHOTS = 1000, 4


@dataclass(frozen=True, eq=False)
class Running:
    system: System
    pools: Pools
    models: Models

    def prepared(self, records: Sequence[Record]) -> list[Record]:
        """The records as this system puts them to its model: in its task, with its demos and its stages."""
        task = self.system.task
        rows = [task.in_record(with_id(record)) for record in records]
        examples = self.with_demos([self.example(task.row(row)) for row in rows])
        stages, files = self._stages
        ready = []
        for row, example in zip(rows, examples, strict=True):
            row["setup"]["stages"] = [*row["setup"]["stages"], *stages]
            row["demos"] = [demo.to_json(task.label_key) for demo in example.demos]
            ready.append(with_hash_of_demos({**row, "run": {**run_of(row), **with_files(row, files)}}))
        return ready

    def example(self, query: Row) -> Example:
        return Example(self.system.task, self.system.template, query, ())

    def with_demos(self, examples: Sequence[Example]) -> list[Example]:
        """The demos are retrieved for each query as the input defences hand it on."""
        if not self.system.can("pool"):
            return list(examples)
        found = self.retriever(
            [(self.mended(example) or example.query, example.query) for example in examples]
        )
        return [replace(example, demos=demos) for example, demos in zip(examples, found, strict=True)]

    @property
    def retriever(self) -> Retriever:
        return self._retrieval[0]

    @cached_property
    def like_the_store(self) -> Retriever | None:
        """For an application whose store can be read: a retriever that stands in for its own.

        Its own may be a paid service, which no --max-requests would cap.
        """
        if not self.system.can("store"):
            return None
        store, task = cast("Application", self.backend).store, self.system.task
        rows = store.rows(task, STORE_ROWS) if store else []
        if len(rows) < 3 * STORE_SHOTS:
            return None
        method, _ = Spec(METHODS, "ngrams").build(self.system.seed)
        return Retriever(method, Pool(task, ()).changed_to(rows), Shots(STORE_SHOTS))

    def lost_turns(self, records: Sequence[Mapping[str, Any]]) -> str | None:
        """In words, if the system gets less than these records' conversations."""
        rows = map(self.system.task.row, records)
        longer = [row for row in rows if any(turn["role"] == "user" for turn in row.context)]
        if not longer or (
            not self.system.can("prompt") and cast("Application", self.backend).caller.takes_messages
        ):
            return None
        return (
            f"{len(longer)} row(s) are conversations of several turns, and the system gets only the last. "
            "An application gets them whole as a parameter `messages`, or as {messages} in --body"
        )

    def mended(self, example: Example) -> Row | None:
        """The query as the input defences hand it on, or None if they refuse it."""
        (answer,) = self._filters([replace(example, demos=())])
        if answer.label is None:
            return None
        return replace(example.query, texts={**example.query.texts, **(answer.mended or {})})

    def voters(self, example: Example) -> list[Example]:
        """What the defences put to the model for this example: one prompt, one for each vote, or none."""
        seen: list[Example] = []

        def note(examples: Sequence[Example]) -> list[Prediction]:
            seen.extend(examples)
            return [Prediction(asked.query.label, dict.fromkeys(asked.candidates, 0.5)) for asked in examples]

        self.defended(note)([example])
        return seen

    def defended(self, victim: Victim) -> Victim:
        for place in reversed(self.system.order_of_defenses):
            victim = self._defenses[place][0](victim)
        # The shards' vote goes around all else, so that no defence can carry one part's demos into another.
        return among_shards(victim) if self.system.shards else victim

    def victim(self, example: Example) -> Victim:
        """One object for all records that are answered alike, so that their queries share a batch."""
        system, anchors = self.system, None
        if system.shards and system.model_option("drop_demos"):
            raise UserError("--drop-demos would let one shard take another's vote; use fewer shots")
        if any(demo.anchor for demo in example.demos) or system.can("anchors"):
            anchors = among(system.demos.retriever.options if system.demos else {}, ("alpha", "neighbours"))
        if (key := (id(self.backend), digest(self._way_to_answer, anchors))) not in self.models.victims:
            self.models.victims[key] = self.defended(predictor_for(system, self.backend, anchors))
        return self.models.victims[key]

    @cached_property
    def source(self) -> Source:
        assert self.system.model is not None
        return self.models.source(self.system.model)

    @cached_property
    def backend(self) -> Backend:
        template = self.system.template
        if self.system.model_option("chat") and "}" in template.closing and not template.reply_start:
            log.warning("--chat splits the template's JSON between two turns; give it a `reply_start`")
        return self.models.load(self.source)

    @cached_property
    def scoring(self) -> Stage:
        """What a stage that asks this system adds to the setup."""
        return {**self.source.settings, **METHODS_VERSION}

    @cached_property
    def key(self) -> str:
        """A hash of all that can change its answers, for a system that prepares its own records."""
        return digest(self.system.task.essentials, self._stages[0], self.scoring)

    @property
    def called(self) -> dict[str, str]:
        """What the user called its model's folder, by the hash that the setup has for it."""
        name = self.scoring["model"]
        return {name: str(self.system.model_option("model"))} if name.startswith(LOCAL) else {}

    def facts(self, record: Mapping[str, Any], called: Mapping[str, str] | None = None) -> Record:
        """For a record's `run`: where the model ran, and the user's names for it and for any other files."""
        names = self.called | dict(called or {}) | run_of(record).get("called", {})
        return {**self.source.run, **({"called": names} if names else {})}

    @cached_property
    def _retrieval(self) -> tuple[Retriever, Stage, dict[str, str]]:
        assert self.system.demos is not None
        return self.pools.retriever(self.system.demos, self.system.seed, self.models.device)

    @cached_property
    def _defenses(self) -> list[tuple[Defense, Options]]:
        built: list[tuple[Defense, Options]] = []
        for spec in self.system.defenses:
            self.system.require(f"the defence {spec.name}", spec.traits.needs)
            defense, options = spec.build(
                self.system.seed, device=self.models.device, keeper=self.models.keeper
            )
            built.append((partial(_checked, spec, defense), options))
        return built

    @cached_property
    def _filters(self) -> Victim:
        def answers_all(examples: Sequence[Example]) -> list[Prediction]:
            return [Prediction(example.query.label) for example in examples]

        filters: Victim = answers_all
        for spec, (defense, _) in zip(self.system.defenses[::-1], self._defenses[::-1], strict=True):
            if spec.traits.acts_on == "input":
                filters = defense(filters)
        return filters

    @cached_property
    def _defense_stages(self) -> list[Stage]:
        pairs = zip(self.system.defenses, self._defenses, strict=True)
        return [defense_stage(spec, options) for spec, (_, options) in pairs]

    @cached_property
    def _stages(self) -> tuple[list[Stage], dict[str, str]]:
        """Those that come before the model's, and the files that they name."""
        files = {content: path for _, options in self._defenses for content, path in options.files.items()}
        if not self.system.can("pool"):
            return self._defense_stages, files
        _, retrieval, own_files = self._retrieval
        return [retrieval, *self._defense_stages], own_files | files

    @cached_property
    def _way_to_answer(self) -> str:
        kind = self.system.task.kind
        return digest(self.scoring, kind.needs, kind.metric, self._defense_stages, bool(self.system.shards))


def defense_stage(spec: Spec, built: Options) -> Stage:
    return spec.stage({"stage": "defend", "method": spec.name}, built)


def _checked(spec: Spec, defense: Defense, victim: Victim) -> Victim:
    """A defence around a victim. From a plug-in, a label such as "rejected" is a refusal."""
    if spec.is_built_in:
        return defense(victim)
    defended = watched(defense, victim)

    def checked(examples: Sequence[Example]) -> list[Prediction]:
        predictions = list(defended(examples))
        if len(predictions) != len(examples) or not all(isinstance(said, Prediction) for said in predictions):
            raise UserError(f"the defence {spec.name} must give one Prediction for each example")
        return [
            said
            if said.is_unlisted or example.task.kind.is_answer(said.label, example.query)
            else replace(said, label=None, probs={}, certified=None)
            for example, said in zip(examples, predictions, strict=True)
        ]

    return checked
