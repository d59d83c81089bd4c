"""Whether a record's demos are still those that `retrieve` gave it. A user may change them, as with jq."""

from collections.abc import Mapping
from typing import Any

from icltools.basics.hashing import digest
from icltools.records.setup import attack_of, last_stage, run_of, without


def demos_hash(demos: Any) -> str:
    return digest([without(demo, "score") if isinstance(demo, dict) else demo for demo in demos or ()])


def clean_demos(record: Mapping[str, Any]) -> Any:
    attack = attack_of(record)
    return (attack["clean"] if attack and "demos" in attack["clean"] else record).get("demos")


def has_edited_demos(record: Mapping[str, Any], classes: int) -> bool:
    """A record that has no hash of its demos can show only that their number has changed."""
    stage, run, demos = last_stage(record, "retrieve"), run_of(record), clean_demos(record)
    if not stage or not isinstance(demos, list):
        return False
    if "demos" in run:
        return run["demos"] != demos_hash(demos)
    if "shards" in stage or "code" in stage or not stage.keys() & {"shots", "shots_per_class"}:
        return False
    expected = stage["shots"] if "shots" in stage else stage["shots_per_class"] * classes
    return len(demos) + run.get("dropped_demos", 0) != expected


def with_hash_of_demos(record: Mapping[str, Any]) -> dict[str, Any]:
    """For a record whose demos icl itself has just set."""
    return {**record, "run": {**run_of(record), "demos": demos_hash(clean_demos(record))}}
