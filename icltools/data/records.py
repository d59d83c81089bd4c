"""A record's own keys. Its `setup` has the stages so far, with every setting that can change a result."""

from collections.abc import Mapping
from typing import Any

from icltools.core import older
from icltools.core.containers import without
from icltools.core.errors import UserError
from icltools.core.hashing import DEFAULT_SEED, digest
from icltools.core.jsonl import Record

VERSION = 1
METHODS_VERSION = {"methods_version": 2}
"""Each stage that computes a result has this. Raise it if the same options come to give other results."""
PREDICTION_KEYS = ("pred", "probs", "certified", "unreadable_reply", "mended_query", "unlisted")

Stage = dict[str, Any]


def setup_of(record: Mapping[str, Any]) -> dict[str, Any]:
    setup = record.get("setup", {})
    if not isinstance(setup, dict) or not isinstance(version := setup.get("version", VERSION), int):
        raise UserError("`setup` is not what icl writes; remove it, or move your own value under `meta`")
    if version > VERSION:
        raise UserError(f"the record has format version {version}, and this icl reads {VERSION}; upgrade icl")
    stages = setup.get("stages", [])
    if not isinstance(stages, list) or not all(
        isinstance(stage, dict) and "stage" in stage for stage in stages
    ):
        raise UserError("`setup.stages` must be a list of objects, each with a `stage`")
    return {"version": VERSION, **setup, "stages": stages}


def essentials(task: Mapping[str, Any]) -> dict[str, Any]:
    """What a record carries of a user's task: all but what `build-pool` alone needs, and words that repeat
    their classes."""
    plain = {name: name for name in task.get("classes", ())}
    templates = {
        name: without(table, "words") if table.get("words") == plain else table
        for name, table in task["templates"].items()
    }
    return {
        **without(task, "description", "first_label", "columns", "aliases", "hub"),
        "templates": templates,
    }


def is_of_today(stage: Mapping[str, Any]) -> bool:
    return METHODS_VERSION.items() <= stage.items()


def is_older_form(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Whether two setups are from the same options, and the first from a release with other methods."""
    tasks = [essentials(setup["task"]) if "task" in setup else None for setup in (old, new)]
    if old == new or tasks[0] != tasks[1] or len(old["stages"]) != len(new["stages"]):
        return False
    return all(map(older.differs_only_in_age, old["stages"], new["stages"]))


def stages_of(record: Mapping[str, Any], *names: str) -> list[Stage]:
    return [stage for stage in setup_of(record)["stages"] if stage["stage"] in names]


def last_stage(record: Mapping[str, Any], *names: str) -> Stage:
    return next(reversed(stages_of(record, *names)), {})


def seed_for(record: Mapping[str, Any], given: int | None) -> int:
    if given is not None:
        return given
    seeds = [stage["seed"] for stage in setup_of(record)["stages"] if "seed" in stage]
    return seeds[-1] if seeds else DEFAULT_SEED


def run_of(record: Mapping[str, Any]) -> dict[str, Any]:
    run = record.get("run", {})
    if not isinstance(run, dict):
        raise UserError("`run` is a reserved key; move your own value under `meta`")
    return run


def with_stage(record: Mapping[str, Any], stage: Stage, **run: Any) -> Record:
    setup = setup_of(record)
    staged = {key: value for key, value in record.items() if key not in ("setup", "run")}
    staged["setup"] = {**setup, "stages": [*setup["stages"], stage]}
    if facts := {**run_of(record), **run}:
        staged["run"] = facts
    return staged


def with_files(record: Mapping[str, Any], files: Mapping[str, str]) -> dict[str, Any]:
    """For `run`: where a later stage finds the files that a part's options name."""
    return {"files": {**run_of(record).get("files", {}), **files}} if files else {}


def attack_of(record: Mapping[str, Any]) -> dict[str, Any] | None:
    attack = record.get("attack")
    if attack is not None and not (isinstance(attack, dict) and isinstance(attack.get("clean"), dict)):
        raise UserError("`attack` is not what `icl attack` writes; move your own value under `meta`")
    return attack


def without_predictions(record: Mapping[str, Any]) -> Record:
    fresh = without(record, *PREDICTION_KEYS)
    if attack := attack_of(record):
        fresh["attack"] = {**attack, "clean": without(attack["clean"], *PREDICTION_KEYS)}
    return fresh


def clean_form(record: Mapping[str, Any]) -> Record:
    """The record as it was before any attack."""
    attack = attack_of(record)
    return {**without(record, "attack", *PREDICTION_KEYS), **attack["clean"]} if attack else dict(record)


def demos_hash(demos: Any) -> str:
    return digest([without(demo, "score") if isinstance(demo, dict) else demo for demo in demos or ()])


def clean_demos(record: Mapping[str, Any]) -> Any:
    attack = attack_of(record)
    return (attack["clean"] if attack and "demos" in attack["clean"] else record).get("demos")


def has_edited_demos(record: Mapping[str, Any], classes: int) -> bool:
    stage, run, demos = last_stage(record, "retrieve"), run_of(record), clean_demos(record)
    if not stage or not isinstance(demos, list):
        return False
    if "demos" in run:
        return run["demos"] != demos_hash(demos)
    expected = older.demos_expected(stage, classes)
    return expected is not None and len(demos) + run.get("dropped_demos", 0) != expected


def with_hash_of_demos(record: Mapping[str, Any]) -> dict[str, Any]:
    """For a record whose demos icl itself has just set."""
    return {**record, "run": {**run_of(record), "demos": demos_hash(clean_demos(record))}}
