"""One recipe at work on records, for `attack` and `augment-dard`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from icltools.attacks.attempt import Attack, Attempt, Hints, KnownDefenses, Mend, Retrieval
from icltools.attacks.confirming import Confirmation, Repeater
from icltools.attacks.constraints import least_similarity
from icltools.attacks.run import attacked_form, run
from icltools.attacks.surrogate import Surrogate
from icltools.attacks.trial import Goal
from icltools.core.containers import without
from icltools.core.errors import UserError, located
from icltools.core.hashing import DEFAULT_SEED
from icltools.core.jsonl import Record, place_of
from icltools.core.options import Options
from icltools.core.scheduler import Steps
from icltools.data.records import (
    Stage,
    has_edited_demos,
    is_of_today,
    last_stage,
    run_of,
    seed_for,
    with_hash_of_demos,
)
from icltools.data.row import Row
from icltools.data.tasks.example import Example, Victim
from icltools.models import model_settings
from icltools.system.job import Job, job
from icltools.system.models import Models
from icltools.system.retrieval.selection import Retriever
from icltools.system.running import Running
from icltools.system.scoring import as_input, claim, drop_demos, run_after
from icltools.system.spec import Spec
from icltools.system.system import System

PROMPTS_IN_CACHE = 4
"""A search keeps its prompt in the cache, and about three times as much again for its candidates."""
DEMO_FACTOR = 8
"""Candidates with other demos share less of the prompt, and need so many times the room."""


@dataclass(frozen=True)
class Aim:
    """What `attack` tells every recipe, beside the recipe's own options."""

    target: str | None = None
    query_budget: int | None = None
    seed: int | None = None
    retrieval: str | None = None
    """By default it is live wherever it can be."""
    screen: Literal["never", "where it can", "always"] = "never"
    surrogate: Any = None
    """The model that ranks the candidates, for a recipe that can take one."""


@dataclass(frozen=True)
class _Setting:
    """How one record is attacked."""

    running: Running
    attack: Attack
    options: Options
    seed: int
    screens: bool
    is_live: bool
    hints: Hints


@dataclass
class Attacker:
    recipe: Spec
    models: Models
    aim: Aim = field(default_factory=Aim)
    repeaters: dict[Victim, Repeater] = field(default_factory=dict)
    """For each victim that may be noisy. Attackers that share them share what they learn of the noise."""
    _built: dict[tuple[int, str, tuple[str, ...]], tuple[Attack, Options]] = field(default_factory=dict)
    _surrogates: dict[Running, Surrogate] = field(default_factory=dict)

    def build(
        self, seed: int = DEFAULT_SEED, dtype: str = "fp32", fields: tuple[str, ...] = ()
    ) -> tuple[Attack, Options]:
        """The recipe's attack and its options. Its helper models run in `dtype`.

        It edits `fields`, unless the user has named others.
        """
        if (seed, dtype, fields) not in self._built:
            common = {"target": self.aim.target, "query_budget": self.aim.query_budget, "seed": seed}
            attack, options = self.recipe.part.build(
                {"fields": list(fields) or None, **self.recipe.options, **common},
                strict=False,
                device=self.models.device,
                dtype=dtype,
                keeper=self.models.keeper,
            )
            if not isinstance(attack, Attack):
                raise UserError(f"the recipe {self.recipe.name} must return an icltools.extend.Attack")
            if self.aim.retrieval == "live" and attack.edits_demos and attack.blind:
                raise UserError(
                    f"retrieving again would undo the edits of {self.recipe.name}; use --retrieval frozen"
                )
            options.note(**{name: value for name, value in common.items() if value is not None})
            self._built[seed, dtype, fields] = attack, options
        return self._built[seed, dtype, fields]

    def stage(self, options: Options, retrieval: str = "frozen") -> Stage:
        """The recipe's share of the setup."""
        own = {"stage": "attack", "recipe": self.recipe.name, "retrieval": retrieval}
        screening = [] if self.aim.screen == "never" else ["screen"]
        return self.recipe.stage(own, options, reserved=[*model_settings(), *screening])

    def job(
        self,
        running: Running,
        record: Mapping[str, Any],
        keep_going: bool,
        identity: Any = None,
        hints: Hints | None = None,
    ) -> Job:
        with located(place_of(record)):
            if "attack" in record:
                raise UserError("this record is already attacked; attack its clean form, or use `icl score`")
            seed, scoring = seed_for(record, self.aim.seed), running.scoring
        system = running.system
        attack, options = self.build(seed, scoring.get("dtype", "fp32"), _open_fields(system))
        retrieval = self.aim.retrieval or _usual_retrieval(attack, system)
        is_live = retrieval == "live" and _may_move_the_demos(attack, system)
        with located(place_of(record)):
            system.require(self.recipe.name, self._needs(attack))
            screens = self._screens(attack, running, is_live)
        stage = self.stage(options, retrieval) | ({"screen": True} if screens else {}) | scoring
        called = options.given_files
        if surrogate := self._surrogate(attack, running):
            stage |= surrogate.settings
            called |= surrogate.own.called
        facts = running.facts(record, called)
        setting = _Setting(running, attack, options, seed, screens, is_live, hints or Hints())
        return job(record, stage, facts, partial(self._attack, setting), keep_going, identity)

    def attempt_on(self, running: Running, record: Record) -> Attempt:
        """For a search over several records, which makes no record of its own."""
        system, seed = running.system, seed_for(record, self.aim.seed)
        attack, options = self.build(seed, fields=_open_fields(system))
        is_live = (self.aim.retrieval or _usual_retrieval(attack, system)) == "live" and _may_move_the_demos(
            attack, system
        )
        retrieval = Retrieval(running.retriever, True, _mender(running)) if is_live else None
        setting = _Setting(running, attack, options, seed, False, is_live, Hints())
        return self._attempt(setting, record, retrieval)[0]

    def _surrogate(self, attack: Attack, running: Running) -> Surrogate | None:
        if self.aim.surrogate is None or not attack.takes_surrogate:
            return None
        if running not in self._surrogates:
            self._surrogates[running] = Surrogate.of(self.aim.surrogate, running)
        return self._surrogates[running]

    def _needs(self, attack: Attack) -> list[str]:
        needs = ["right answers", *self.recipe.traits.needs]
        if attack.edits_demos:
            needs.append("prompt")
        if (attack.edits_pool and "rows to add to" not in needs) or self.aim.retrieval == "live":
            needs.append("pool")
        return needs

    def _screens(self, attack: Attack, running: Running, is_live: bool) -> bool:
        """Whether candidates get a rough pass first. Asking for that where it can't be done is an error."""
        if self.aim.screen == "never":
            return False
        system = running.system
        conditions = {
            "a recipe that ranks candidates": attack.can_screen,
            "a model that runs here on the prefix engine": running.source.screens,
            "probabilities of classes or choices": system.can("probabilities"),
            "an undefended system": not system.defenses and not system.shards,
            "a predictor other than kNN-ICL": not system.can("anchors"),
            "--retrieval frozen": not is_live,
        }
        lacking = [condition for condition, holds in conditions.items() if not holds]
        if lacking and self.aim.screen == "always":
            raise UserError(f"--screen needs {lacking[0]}; without that, leave it out")
        return not lacking

    def _attack(self, setting: _Setting, record: Record) -> Steps[Record]:
        running, attack = setting.running, setting.attack
        record, retrieval = as_input(record, running), None
        if setting.is_live or (attack.edits_pool and running.system.can("pool")):
            retriever = _retriever(running, record, may_freeze=not attack.edits_pool)
            retrieval = Retrieval(
                retriever, setting.is_live, _mender(running), run_of(record).get("dropped_demos", 0)
            )
            if setting.is_live:
                record = yield from _retrieved_as_deployed(record, retrieval)
        if running.system.model_option("drop_demos"):
            record = drop_demos(record, running)
            retrieval = retrieval and replace(retrieval, dropped=run_of(record)["dropped_demos"])
        attempt, confirmation = self._attempt(setting, record, retrieval)
        prompts = (
            PROMPTS_IN_CACHE * DEMO_FACTOR if attack.edits_demos or setting.is_live else PROMPTS_IN_CACHE
        )
        yield claim(attempt.clean, running.backend, prompts)
        result = yield from run(attack, attempt, confirmation)
        attacked = attacked_form(record, self.recipe.name, result, attempt, confirmation)
        if (
            similarity := (yield from least_similarity(setting.options, attempt.clean, result.best.edits))
        ) is not None:
            attacked["attack"]["similarity"] = similarity
        if result.status == "failed" and not attack.guided:
            attacked["attack"]["guided"] = False
        payers: list[Attempt | Confirmation] = [attempt, confirmation] if confirmation else [attempt]
        tokens, requests = sum(payer.tokens for payer in payers), sum(payer.requests for payer in payers)
        attacked["run"] = run_after(record, running, result.best.prediction, tokens, requests)
        if confirmation:
            attacked["run"] |= {"repeats": confirmation.repeats, "disagreements": confirmation.disagreements}
        return attacked

    def _attempt(
        self, setting: _Setting, record: Record, retrieval: Retrieval | None
    ) -> tuple[Attempt, Confirmation | None]:
        running, example = setting.running, Example.of(record)
        query, task = example.query, example.task
        target = self.aim.target and task.check_target(self.aim.target, query)
        goal = Goal(query.label, target, task.kind.same, query.others, self.recipe.traits.is_accident)
        surrogate = self._surrogate(setting.attack, running)
        attempt = Attempt(
            example if example.candidates else replace(example, watched=goal.watched),
            goal,
            running.victim(example),
            setting.seed,
            self.aim.query_budget,
            defenses=_known_defenses(running) if setting.options.used.get("adapt", True) else KnownDefenses(),
            hints=setting.hints,
            retrieval=retrieval,
            like_the_store=lambda: running.like_the_store,
            surrogate=surrogate,
            screens=setting.screens,
            repeats_are_free=setting.attack.is_ensemble or surrogate is not None,
        )
        if running.system.can("determinism"):
            return attempt, None
        repeater = self.repeaters.setdefault(attempt.victim, Repeater(attempt.victim))
        return attempt, Confirmation(repeater, attempt, self.recipe.name)


def _known_defenses(running: Running) -> KnownDefenses:
    def readings(example: Example) -> list[Row]:
        return [voter.query for voter in running.voters(example)]

    system = running.system
    return KnownDefenses(
        _mender(running),
        readings if system.can("unanimity") else None,
        are_slow=system.has_slow_filter,
        may_be_hidden=not system.can("determinism"),
        groups=system.vote_groups,
        hides_its_prompt=not system.can("prompt"),
    )


def _open_fields(system: System) -> tuple[str, ...]:
    """An application's user writes every field. Otherwise the task says which an attacker may edit."""
    return system.task.fields if not system.can("prompt") and len(system.task.fields) > 1 else ()


def _usual_retrieval(attack: Attack, system: System) -> str:
    """Retrieving again would undo edits that are made to the demos and the query at once."""
    return "live" if system.can("pool") and not (attack.edits_demos and attack.blind) else "frozen"


def _may_move_the_demos(attack: Attack, system: System) -> bool:
    """Whether retrieving again can give other demos. If not, the pool is not needed."""
    if not system.can("demos") or system.can("fixed demos"):
        return False
    return not attack.edits_demos or bool(system.input_defenses)


def _mender(running: Running) -> Mend | None:
    system = running.system
    return running.mended if system.input_defenses or system.can("unanimity") else None


def _retrieved_as_deployed(record: Record, retrieval: Retrieval) -> Steps[Record]:
    """The record with the demos that its clean query gets once the input defences have mended it."""
    example = Example.of(record)
    if not retrieval.mend or retrieval.mend(example) in (None, example.query):
        return record
    (example,) = yield from retrieval.of([example], example.query)
    demos = [demo.to_json(example.task.label_key) for demo in example.demos]
    return with_hash_of_demos({**without(record, "prompt"), "demos": demos})


def _retriever(running: Running, record: Record, may_freeze: bool) -> Retriever:
    """The one that gave the record its demos. `may_freeze` says whether the attack could do without it."""
    try:
        retriever = running.retriever
        if has_edited_demos(record, len(running.system.task.classes)):
            raise UserError("this record's demos are not those that `icl retrieve` gave it; run that again")
        if not is_of_today(last_stage(record, "retrieve")):
            _check_same_demos(record, retriever)
    except UserError as error:
        if may_freeze:
            error.args = (f"{error}. Or give --retrieval frozen, so that an edited query keeps its demos",)
        raise
    return retriever


def _check_same_demos(record: Mapping[str, Any], retriever: Retriever) -> None:
    """Refuse a record whose demos today's retriever would not give. An attack would be credited with that."""
    example = Example.of(record)
    (demos,) = retriever([(example.query, example.query)])
    now = [demo.id for demo in demos[run_of(record).get("dropped_demos", 0) :]]
    if now != [demo.id for demo in example.demos]:
        raise UserError(
            "retrieval has been corrected since this record got its demos; run `icl retrieve` again"
        )
