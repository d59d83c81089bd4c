"""Samples that keep the classes' proportions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from icltools.basics.errors import UserError, log
from icltools.basics.hashing import digest
from icltools.records.jsonl import Record
from icltools.records.setup import with_stage
from icltools.tasks.pool import Pool, fingerprint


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


def sampled(records: Sequence[Record], count: int, seed: int) -> list[Record]:
    """Records fresh from a table, with the sample noted in their one stage."""
    if count > len(records):
        log.warning("--sample %d is more than the %d rows, so all are kept", count, len(records))
    chosen, setup = stratified(records, count, seed), records[0]["setup"]
    setup = setup | {"stages": [setup["stages"][0] | {"sample": count, "sample_seed": seed}]}
    return [{**record, "setup": setup} for record in records if record["id"] in chosen]


def pool_and_test(
    records: Sequence[Mapping[str, Any]], test: int, seed: int
) -> tuple[list[Record], list[Record]]:
    task = Pool.of(records).task
    rows = [task.row(record) for record in records]
    if test >= len(rows):
        raise UserError(f"--test {test} leaves none of the {len(rows)} rows for the pool; give a smaller one")
    named = [{"id": row.id, **record} for row, record in zip(rows, records, strict=True)]
    chosen = stratified(named, test, seed)
    texts = {fingerprint(row) for row in rows if row.id in chosen}
    if shared := len([row for row in rows if row.id not in chosen and fingerprint(row) in texts]):
        log.warning("%d pool rows repeat a test text; `icl retrieve` never gives one to its own twin", shared)
    stage = {"stage": "split", "test": test, "split_seed": seed}
    staged = [(row.id in chosen, with_stage(record, stage)) for row, record in zip(rows, named, strict=True)]
    return (
        [record for tested, record in staged if not tested],
        [record for tested, record in staged if tested],
    )
