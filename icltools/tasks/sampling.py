"""Samples that keep the classes' proportions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from icltools.basics.hashing import digest


def stratified(records: Sequence[Mapping[str, Any]], count: int, seed: int) -> set[str]:
    """The ids of a sample in the classes' proportions. A smaller sample is part of a larger one."""
    classes = defaultdict(list)
    for record in records:
        classes[record.get("label")].append(str(record["id"]))
    # Each class is shuffled and spread evenly over (0, 1); the sample is whatever comes first.
    places = sorted(
        ((rank + 0.5) / len(ids), identity)
        for ids in classes.values()
        for rank, identity in enumerate(sorted(ids, key=lambda identity: digest(seed, "sample", identity)))
    )
    return {identity for _, identity in places[:count]}
