"""The system that an audit's options stand for, alone or behind a guard."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from icltools.core.containers import among, as_list, without
from icltools.core.declared import Option, declared
from icltools.core.errors import UserError, log
from icltools.core.jsonl import as_file
from icltools.data.tasks.catalog import with_keys
from icltools.data.tasks.pool import Pool
from icltools.data.tasks.task import Task
from icltools.guard.folder import ANY_TASK, FOR_AN_AUDIT
from icltools.system.defenses import DEFENSES
from icltools.system.retrieval import METHODS
from icltools.system.retrieval.selection import Shots
from icltools.system.spec import Spec
from icltools.system.system import Demos, System

SHOTS = 6
SHOTS_IN_A_SHARD, GROUPS = 2, 3


@dataclass(frozen=True)
class SystemOptions:
    defense: Annotated[
        Sequence[str] | Any, Option("A defence in front of the system, as 'fence --label-words'. Repeatable.")
    ] = ()
    keep_words: Annotated[
        Path | None, Option("A file of your own words, which a defence of spelling leaves alone.")
    ] = None
    method: Annotated[str | Any, Option("With --model: how the demos are retrieved.")] = "bm25"
    shots: Annotated[int | None, Option("With --model: demos in all. Default: 6.", ge=0)] = None
    shots_per_class: Annotated[int | None, Option("With --model: demos of each class.", ge=0)] = None
    shards: Annotated[
        int | None, Option("With --model: take the shots from so many parts of the pool, which vote.", ge=1)
    ] = None

    def system(self, task: Task, model: Spec, pool: Pool, seed: int) -> System:
        system = System(task, tuple(map(_defense, as_list(self.defense))), None, model, seed=seed)
        if len({(defense.name, defense.code) for defense in system.defenses}) < len(system.defenses):
            raise UserError("--defense names one defence twice; give it once")
        if not system.can("prompt"):
            if (self.shots, self.shots_per_class, self.shards) != (None, None, None):
                raise UserError(
                    "an application has its own demos; leave out --shots, --shots-per-class and --shards"
                )
            return system
        count = self.shots
        if count is None and self.shots_per_class is None:
            count = SHOTS_IN_A_SHARD if self.shards else SHOTS
        shots = Shots.of(count, self.shots_per_class, shards=self.shards)
        return _reading_replies(replace(system, demos=Demos.of(Spec.of(METHODS, self.method), shots, pool)))


def completed(system: System, pool: Path | None, keep_words: Path | None) -> System:
    """With the options that an audit gives a defence unasked.

    Under shards no defence learns from the pool, or one row could reach every part.
    """
    usual = {"groups": GROUPS, "keep_words": keep_words, "pool": None if system.shards else pool}
    defenses = []
    for defense in system.defenses:
        own = {name: value for name, value in defense.options.items() if value != pool}
        options = among(usual, declared(defense.part.options)) | own
        defenses.append(
            replace(defense, options={name: value for name, value in options.items() if value is not None})
        )
    return replace(system, defenses=tuple(defenses))


def behind(guard: System, system: System) -> System:
    """The guard, with the other's model in it. What it lacks of that one, a prompt or a defence, is added."""
    own = [defense.name for defense in guard.defenses]
    others = [defense for defense in system.defenses if defense.name not in own]
    guarded = replace(system, defenses=(*guard.defenses, *others), seed=guard.seed)
    if guard.trained_on:
        log.info("the guard answers with its own trained model, and asks no other")
        how = among(system.model.options if system.model else {}, ("dtype", "device", "threads"))
        return replace(guard, defenses=guarded.defenses).with_model_options(**how)
    if guard.task is not ANY_TASK:
        guarded = replace(guarded, task=with_keys(guard.task, **among(system.task.definition, FOR_AN_AUDIT)))
    if guard.demos and not system.demos:
        log.warning("an application has its own prompt, so only the guard's defences are used")
    if bool(guard.demos) != bool(system.demos):
        return guarded
    if any(
        system.model_option(name) not in (None, False, guard.model_option(name))
        for name in ("chat", "system")
    ):
        raise UserError(
            "this guard would not send what --chat and --system say; "
            "leave them out, or give them to `icl harden`"
        )
    assert guard.model is not None
    given = [name for name in ("reply", "refusal") if system.model_option(name)]
    guarded = guarded.with_model_options(**without(guard.model.options, *given))
    return _reading_replies(replace(guarded, demos=guard.demos))


def _reading_replies(system: System) -> System:
    """A model's reply has a path only in what it writes."""
    is_implied = system.demos and system.model_option("reply") and not system.model_option("answers")
    return system.with_model_options(answers="text") if is_implied else system


def _defense(given: Any) -> Spec:
    """From `vote --groups 3` to the defence's name and its options."""
    if callable(given):
        return Spec.of(DEFENSES, given)
    try:
        name, *words = shlex.split(given)
    except ValueError:
        raise UserError(f"--defense {given!r}: write it as in 'vote --groups 3'") from None
    options: dict[str, Any] = {}
    for word in words:
        if word.startswith("--"):
            key, equals, value = word.removeprefix("--").partition("=")
            options[key.replace("-", "_")] = value if equals else True
        elif options:
            options[list(options)[-1]] = word
        else:
            raise UserError(
                f"--defense {given!r}: write it as in 'vote --groups 3', and repeat the flag for another"
            )
    if "seed" in options:
        raise UserError(f"--defense {given!r}: a defence has the audit's own --seed")
    defense = Spec.of(DEFENSES, name)
    known = declared(defense.part.options) if defense.is_built_in else {}
    return defense.with_options(
        **{key: known[key].check(value) if key in known else value for key, value in options.items()}
    )


def file_of(pool: Pool) -> Path | None:
    """For the defences that learn from the pool."""
    return as_file(pool.records) if pool.rows else None
