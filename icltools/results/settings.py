"""A record's setup as flat settings, `stage.key`, by which records are grouped."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from icltools.core import older
from icltools.core.containers import without
from icltools.core.hashing import digest
from icltools.data.records import METHODS_VERSION, setup_of, stages_of
from icltools.data.tasks.catalog import task_of
from icltools.models import model_settings

Settings = dict[str, Any]

AFTER_ATTACK = {"score": "judge", "prompt": "judge-prompt", "defend": "judge-defend"}
FOLLOWS = {
    "task": ("definition", "data", "pool", "test", "split_seed"),
    "model": ("revision", "served", "base_model"),
    "method": ("embedder", "embedder_revision", "code", "declared"),
    "embedder": ("embedder_revision", "default_prompt"),
    "recipe": ("min_similarity", "candidates", "rate", "code", "declared"),
    "defense": ("code", "declared"),
}
"""Settings that may differ because the named one does."""
CHOICES = ("task", "method", "recipe", "defense")
"""Settings that bring options of their own."""
COMMON = ("shots", "shots_per_class", "shards", "target", "query_budget")
"""A stage's own options that may be missing from it. Like the model's, they belong to none of the choices."""


def settings_of(record: Mapping[str, Any]) -> Settings:
    """A stage that a later one has overridden is left out. Those after an attack are the judge's."""
    setup = setup_of(record)
    stages: dict[str, dict[str, Any]] = {}
    for stage in setup["stages"]:
        name, values = stage["stage"], without(stage, "stage", *METHODS_VERSION)
        if name == "attack":
            stages.pop("score", None)
        key = AFTER_ATTACK.get(name, name) if "attack" in stages else name
        if (
            name == "defend" and key in stages
        ):  # a further defence has its options under `defend-2`, and so on
            stages[key]["defense"] += f"+{values.pop('method', '')}"
            key += f"-{stages[key]['defense'].count('+') + 1}"
        elif name == "defend":
            values = {"defense": values.pop("method", ""), **values}
        stages.pop(key, None)
        stages[key] = values
    settings = {"task": record.get("task")}
    if "task" in setup:
        settings["task.definition"] = digest(task_of(record).essentials)
    if "prompt" not in stages:
        settings["prompt.template"] = "default"
    versions = [stage.get("methods_version", 1) for stage in stages_of(record, "retrieve", "score", "attack")]
    if set(versions) - {1}:
        settings["methods_version"] = versions[0] if len(set(versions)) == 1 else as_text(versions)
    return settings | {
        f"{name}.{key}": value for name, values in stages.items() for key, value in values.items()
    }


def scoring_settings() -> tuple[str, ...]:
    """The names in a stage that go with its model."""
    return (*model_settings(), *older.SCORING_RULES)


def stage_of(key: str) -> str:
    return re.sub(r"-\d+$", "", key.rpartition(".")[0])


def unstaged(key: str) -> str:
    return key.rpartition(".")[2]


def matches(key: str, name: str) -> bool:
    return key == name or key.endswith("." + name)


def resolve(settings: Mapping[str, Any], name: str) -> str | None:
    """The key that a name such as `model` stands for: the last in the pipe that ends with it."""
    return next((key for key in reversed(list(settings)) if matches(key, name)), None)


def setting(settings: Mapping[str, Any], name: str, default: Any = None) -> Any:
    key = resolve(settings, name)
    return default if key is None else settings[key]


def is_set(settings: Mapping[str, Any], name: str) -> bool:
    return setting(settings, name, "none") != "none"


def differing(all_settings: Iterable[Mapping[str, Any]]) -> list[str]:
    every = list(all_settings)
    keys = dict.fromkeys(key for settings in every for key in settings)
    return [key for key in keys if any(settings.get(key) != every[0].get(key) for settings in every)]


def comes_with(key: str, cause: str, all_settings: Sequence[Mapping[str, Any]]) -> bool:
    """Whether these setups may differ in `key` just because they differ in `cause`."""
    tail, name = unstaged(key), unstaged(cause)
    if tail in older.RULES:
        return name in older.RULES[tail]
    lacking = any(key not in settings for settings in all_settings)
    own_option = lacking and name in CHOICES and tail not in (*COMMON, *model_settings())
    if cause == "task":
        return tail in FOLLOWS["task"]
    return stage_of(key) == stage_of(cause) and (tail in FOLLOWS.get(name, ()) or own_option)


def short_names(keys: Iterable[str]) -> dict[str, str]:
    """Each key without its stage, unless two would then read alike."""
    tails = {key: key if key.startswith(("meta.", "judge")) else unstaged(key) for key in keys}
    return {key: tail if list(tails.values()).count(tail) == 1 else key for key, tail in tails.items()}


def as_text(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return "+".join(map(as_text, value)) if isinstance(value, list) else str(value)
