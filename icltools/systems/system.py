"""The system under test, as one value."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from icltools.backends.base import Backend
from icltools.basics.errors import UserError
from icltools.defenses import DEFENSES, Defense
from icltools.defenses.vote import among_shards
from icltools.parts.declared import declared, flag
from icltools.parts.traits import NEEDS, Traits
from icltools.records.jsonl import Record
from icltools.records.row import CHOICES, Row
from icltools.records.setup import METHODS_VERSION, VERSION, Stage, last_stage, setup_of, stages_of
from icltools.records.stages import DefendStage, RetrieveStage
from icltools.retrieval import METHODS
from icltools.systems.model_settings import ModelSettings
from icltools.systems.predictors import predictor_for
from icltools.tasks.catalog import task_of
from icltools.tasks.example import Example, Prediction, Victim
from icltools.tasks.task import Task
from icltools.tasks.template import Template


@dataclass(frozen=True)
class System:
    """What answers a query: input defences, retrieval, a template, a model and a vote, in that order."""

    task_name: str
    own_task: Mapping[str, Any] | None = None
    """The definition of a task that is not built in."""
    defenses: tuple[DefendStage, ...] = ()
    """In the order in which they were named."""
    retrieval: RetrieveStage | None = None
    template_name: str = "default"
    model: ModelSettings | None = None

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> "System":
        """The system that a record has been through. Its model is the last one that answered."""
        task_of(record)  # which checks it
        retrieval, scoring = last_stage(record, "retrieve"), last_stage(record, "score", "attack")
        return cls(
            record["task"],
            setup_of(record).get("task"),
            tuple(map(DefendStage.from_json, stages_of(record, "defend"))),
            RetrieveStage.from_json(retrieval) if retrieval else None,
            last_stage(record, "prompt").get("template", "default"),
            ModelSettings.from_json(scoring) if "model" in scoring else None,
        )

    def to_record(self) -> Record:
        """The `task` and the `setup` of a record that this system has scored."""
        stages = [self.retrieval.to_json()] if self.retrieval else []
        if self.template_name != "default":
            stages.append({"stage": "prompt", "template": self.template_name})
        stages += [defense.to_json() for defense in self.defenses]
        if self.model:
            stages.append({"stage": "score", **self.scoring})
        own_task = {"task": self.own_task} if self.own_task else {}
        return {"task": self.task_name, "setup": {"version": VERSION, **own_task, "stages": stages}}

    @cached_property
    def scoring(self) -> Stage:
        """What a stage that asks this system adds to the setup."""
        assert self.model is not None
        return {**self.model.to_json(), **METHODS_VERSION}

    @cached_property
    def task(self) -> Task:
        return task_of({"task": self.task_name, "setup": {"task": self.own_task}})

    @property
    def template(self) -> Template:
        return self.task.template(self.template_name)

    @cached_property
    def abilities(self) -> frozenset[str]:
        """What it can do, in the words in which parts declare their needs."""
        kind, model, retrieval = self.task.kind, self.model, self.retrieval
        has_labels = kind.needs == "probabilities"
        has_own_defense = not all(DEFENSES.is_built_in(defense.method) for defense in self.defenses)
        builds_prompt = not (model and model.is_app)
        holds = {
            "prompt": builds_prompt,
            "pool": builds_prompt and retrieval and retrieval.pool,
            "classes": kind.has_classes,
            "labels": has_labels,
            "listed choices": self.template.lettered or (kind.slot == CHOICES and not builds_prompt),
            "right answers": kind.metric == "accuracy",
            "probabilities": has_labels and not (model and model.text_only),
            "weights": model and model.is_loaded,
            "determinism": model and model.is_loaded and not has_own_defense,
        }
        given = [ability for defense in self.defenses for ability in traits_of_defense(defense).gives]
        if retrieval:
            given += METHODS.traits(retrieval.method, retrieval.declared).gives
        return frozenset(name for name, is_true in holds.items() if is_true).union(given)

    def can(self, ability: str) -> bool:
        return ability in self.abilities

    def why_not(self, needs: Iterable[str]) -> str | None:
        """The first of a part's needs that this system lacks, in words. None if the part applies."""
        return next((f"needs {NEEDS[need]}" for need in needs if not self.can(need)), None)

    def require(self, who: str, needs: Iterable[str]) -> None:
        """Refuse a part that can't apply to this system."""
        if reason := self.why_not(needs):
            raise UserError(f"{who} {reason}")

    @cached_property
    def deployed_defenses(self) -> tuple[DefendStage, ...]:
        """Its defences in the order in which a query meets them: those on the input come first.

        A plug-in that does not say what it acts on keeps its place, and no other passes it.
        """
        ordered: list[DefendStage] = []
        later: list[DefendStage] = []
        for defense in self.defenses:
            acts_on = traits_of_defense(defense).acts_on
            if acts_on == "input":
                ordered.append(defense)
            elif acts_on:
                later.append(defense)
            else:
                ordered, later = [*ordered, *later, defense], []
        return (*ordered, *later)

    @property
    def input_defenses(self) -> tuple[DefendStage, ...]:
        """The defences that a query passes before the retriever sees it."""
        return tuple(defense for defense in self.defenses if traits_of_defense(defense).acts_on == "input")

    @property
    def has_slow_filter(self) -> bool:
        return any(defense.code or traits_of_defense(defense).libraries for defense in self.input_defenses)

    @property
    def shards(self) -> int | None:
        return self.retrieval.shards if self.retrieval and self.can("prompt") else None

    @property
    def vote_groups(self) -> int:
        """Among how many groups of demos it votes. That is 1 if it does not."""
        votes = [defense for defense in self.defenses if traits_of_defense(defense).acts_on == "vote"]
        counts = [vote.options.get("groups") for vote in votes]
        return math.prod(count for count in counts if isinstance(count, int))

    def victim(
        self, backend: Backend, build: Callable[[DefendStage], Defense], anchors: bool = False
    ) -> Victim:
        """The system at work on a loaded back end. `anchors` is for records that bring their own."""
        assert self.model is not None
        if self.shards and self.model.drop_demos:
            raise UserError("--drop-demos would let one shard take another's vote; use fewer shots")
        retriever_options = self.retrieval.options if self.retrieval else {}
        voting_anchors = retriever_options if anchors or self.can("anchors") else None
        return self.defended(predictor_for(self.task, self.model, backend, voting_anchors), build)

    def defended(self, victim: Victim, build: Callable[[DefendStage], Defense]) -> Victim:
        for defense in reversed(self.deployed_defenses):
            self.require(f"the defence {defense.method}", traits_of_defense(defense).needs)
            victim = build(defense)(victim)
        # The shards' vote goes around all else, so that no defence can carry one part's demos into another.
        return among_shards(victim) if self.shards else victim

    def mender(self, build: Callable[[DefendStage], Defense]) -> Callable[[Example], Row | None]:
        """Gives an example's query as the input defences hand it on, or None if they refuse it."""

        def answers_all(examples: Sequence[Example]) -> list[Prediction]:
            return [Prediction(example.query.label) for example in examples]

        filters: Victim = answers_all
        for defense in reversed(self.input_defenses):
            filters = build(defense)(filters)

        def mend(example: Example) -> Row | None:
            (answer,) = filters([replace(example, demos=())])
            if answer.label is None:
                return None
            return replace(example.query, texts={**example.query.texts, **(answer.mended or {})})

        return mend

    def voters(self, example: Example, build: Callable[[DefendStage], Defense]) -> list[Example]:
        """What the defences put to the model for this example: one prompt, one for each vote, or none."""
        seen: list[Example] = []

        def note(examples: Sequence[Example]) -> list[Prediction]:
            seen.extend(examples)
            return [Prediction(asked.query.label, dict.fromkeys(asked.candidates, 0.5)) for asked in examples]

        self.defended(note, build)([example])
        return seen


def traits_of_defense(defense: DefendStage) -> Traits:
    return DEFENSES.traits(defense.method, defense.declared)


def changed_flags(defense: DefendStage) -> list[str]:
    is_built_in = DEFENSES.is_built_in(defense.method)
    known = declared(DEFENSES.named(defense.method).options) if is_built_in else {}
    flags = []
    for name, given in defense.options.items():
        is_own_choice = name not in ("seed", "pool") and not name.endswith("revision")
        if is_own_choice and not (name in known and known[name].default == given):
            flags.append(flag(name) if given is True else f"{flag(name)} {given}")
    return flags
