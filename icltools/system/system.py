"""The system under test, as one value. The pipe, the audit, `harden` and a guard all start this."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from icltools.core.errors import UserError
from icltools.core.hashing import DEFAULT_SEED
from icltools.core.options import Options
from icltools.core.traits import NEEDS
from icltools.data.records import METHODS_VERSION, Stage, last_stage, run_of, stages_of
from icltools.data.row import CHOICES
from icltools.data.tasks.catalog import task_of
from icltools.data.tasks.pool import Pool
from icltools.data.tasks.task import Task
from icltools.data.tasks.template import Template
from icltools.system.defenses import DEFENSES
from icltools.system.retrieval import METHODS
from icltools.system.retrieval.selection import Shots
from icltools.system.spec import Spec


@dataclass(frozen=True)
class Demos:
    """Where a prompt's demos come from."""

    retriever: Spec
    shots: Shots
    pool: Pool | str | None
    """The pool, or its path."""
    recorded: Mapping[str, Any] | None = None
    """For demos that a record has already: the pool's hashes, and where an `embedder` was found."""

    @classmethod
    def of(cls, retriever: Spec, shots: Shots, pool: Pool) -> "Demos":
        if (
            shots.shards and retriever.code
        ):  # no certificate can rest on a plug-in, but it may have such an option
            return cls(retriever.with_options(shards=shots.shards), replace(shots, shards=None), pool)
        return cls(retriever, shots, pool)

    @classmethod
    def from_stage(cls, stage: Stage, run: Mapping[str, Any], pool: Pool | str | None) -> "Demos":
        shards = None if "code" in stage else stage.get("shards")
        owns = [
            "shots",
            "shots_per_class",
            "pool",
            "variants",
            "family_rule",
            *(["shards"] if shards else []),
        ]
        shots = Shots.of(
            stage.get("shots"), stage.get("shots_per_class"), stage.get("family_rule", True), shards
        )
        hashes = {"pool": stage.get("pool"), "variants": stage.get("variants", "none")}
        recorded = {"hashes": hashes, "embedder": run.get("embedder"), "may_be_elsewhere": pool is None}
        return cls(Spec.from_stage(METHODS, stage, run, *owns), shots, pool or run.get("pool"), recorded)

    def stage(self, pool: Pool, built: Options) -> Stage:
        own = {"stage": "retrieve", "method": self.retriever.name, **self.shots.to_json(), **pool.identity}
        stage = self.retriever.stage(own | {"family_rule": self.shots.family_rule}, built)
        return stage | ({"shards": self.shots.shards} if self.shots.shards else {}) | METHODS_VERSION


@dataclass(frozen=True)
class System:
    """What answers a query: input defences, retrieval, a template, a model and a vote, in that order."""

    task: Task
    defenses: tuple[Spec, ...] = ()
    """In the order in which they were named."""
    demos: Demos | None = None
    model: Spec | None = None
    """A back end, with the model's name among its options."""
    template_name: str = "default"
    seed: int = DEFAULT_SEED
    trained_on: tuple[str, ...] = ()
    """For a model that `harden` has trained, and that its guard holds: a hash of each row that it saw."""

    @classmethod
    def of(
        cls, record: Mapping[str, Any], model: Spec | None = None, pool: Pool | str | None = None
    ) -> "System":
        """The system that a record has been through. `pool` stands in for the one that it names."""
        run, retrieval = run_of(record), last_stage(record, "retrieve")
        return cls(
            task_of(record),
            tuple(Spec.from_stage(DEFENSES, stage, run) for stage in stages_of(record, "defend")),
            Demos.from_stage(retrieval, run, pool) if retrieval else None,
            model,
            last_stage(record, "prompt").get("template", "default"),
        )

    def with_defense(self, defense: Spec) -> "System":
        """It takes the place of any other form of the same defence."""
        return replace(self, defenses=(*self.without_defense(defense.name).defenses, defense))

    def without_defense(self, name: str) -> "System":
        return replace(self, defenses=tuple(defense for defense in self.defenses if defense.name != name))

    def with_model_options(self, **options: Any) -> "System":
        assert self.model is not None
        return replace(self, model=self.model.with_options(**options))

    def model_option(self, name: str) -> Any:
        return self.model.options.get(name) if self.model else None

    @property
    def template(self) -> Template:
        return self.task.template(self.template_name)

    @cached_property
    def abilities(self) -> frozenset[str]:
        """What it can do, in the words in which parts declare their needs."""
        parts = [*self.defenses, self.model, self.demos and self.demos.retriever]
        given = {ability for part in parts if part for ability in part.traits.gives}
        kind, builds_prompt = self.task.kind, "its own prompt" not in given
        has_labels = kind.needs == "probabilities"
        has_pool = self.demos and (not self.demos.recorded or self.demos.recorded["hashes"]["pool"])
        holds = {
            "prompt": builds_prompt,
            "pool": builds_prompt and has_pool,
            "store": self.model_option("store") is not None,
            "rows to add to": (builds_prompt and has_pool) or self.model_option("store") is not None,
            "demos": self.demos and self.demos.shots.count,
            "classes": kind.has_classes,
            "labels": has_labels,
            "listed choices": self.template.lettered or (kind.slot == CHOICES and not builds_prompt),
            "right answers": kind.metric == "accuracy",
            "probabilities": has_labels and self.model_option("answers") != "text",
            "determinism": "weights" in given and all(defense.is_built_in for defense in self.defenses),
        }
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
    def order_of_defenses(self) -> list[int]:
        """Their places, in the order in which a query meets them: those on the input come first.

        A plug-in that does not say what it acts on keeps its place, and no other passes it.
        """
        ordered, later = list[int](), list[int]()
        for place, defense in enumerate(self.defenses):
            if defense.traits.acts_on == "input":
                ordered.append(place)
            elif defense.traits.acts_on:
                later.append(place)
            else:
                ordered, later = [*ordered, *later, place], []
        return ordered + later

    @property
    def input_defenses(self) -> list[Spec]:
        """The defences that a query passes before the retriever sees it."""
        return [defense for defense in self.defenses if defense.traits.acts_on == "input"]

    @property
    def has_slow_filter(self) -> bool:
        return any(defense.code or defense.traits.libraries for defense in self.input_defenses)

    @property
    def shards(self) -> int | None:
        return self.demos.shots.shards if self.demos and self.can("prompt") else None

    @property
    def votes(self) -> int:
        """About how many prompts answer one query."""
        return self.vote_groups * (self.shards or 1)

    @property
    def vote_groups(self) -> int:
        """Among how many groups of demos it votes. That is 1 if it does not."""
        counts = [
            defense.options.get("groups") for defense in self.defenses if defense.traits.acts_on == "vote"
        ]
        return math.prod(count for count in counts if isinstance(count, int))
