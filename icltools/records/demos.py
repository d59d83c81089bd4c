"""Whether a record's demos are still those that `retrieve` gave it. A user may change them, as with jq."""

from collections.abc import Mapping
from typing import Any

from icltools.basics import older
from icltools.basics.hashing import digest
from icltools.records.setup import attack_of, last_stage, run_of, without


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
