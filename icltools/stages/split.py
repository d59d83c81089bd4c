"""`split`: a stratified pool and test set from one file."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from icltools.declared import Option, command
from icltools.errors import UserError, log
from icltools.hashing import digest, dumps
from icltools.records.jsonl import Record, check_free, write_new
from icltools.records.setup import DEFAULT_SEED, with_stage
from icltools.records.sources import Records
from icltools.retrieval.selection import fingerprint
from icltools.tasks.pool import Pool


@command()
def split(
    records: Records,
    *,
    test: Annotated[int, Option("How many records go to the test set.", ge=1)],
    seed: Annotated[int, Option("Seed of the split.")] = DEFAULT_SEED,
    out: Path | str | None = None,
) -> tuple[list[Record], list[Record]]:
    """The pool, and `test` records in the classes' proportions. The folder `out` gets a file of each."""
    records = list(records)
    task = Pool.of(records).task
    rows = [task.row(record) for record in records]
    if test >= len(rows):
        raise UserError(f"--test {test} leaves none of the {len(rows)} rows for the pool; give a smaller one")
    named = [{"id": row.id, **record} for row, record in zip(rows, records, strict=True)]
    chosen = stratified(named, test, seed)
    texts = {fingerprint(row) for row in rows if row.id in chosen}
    if shared := sum(fingerprint(row) in texts for row in rows if row.id not in chosen):
        log.warning("%d pool rows repeat a test text; `icl retrieve` never gives one to its own twin", shared)
    stage = {"stage": "split", "test": test, "split_seed": seed}
    staged = [(row.id in chosen, with_stage(each, stage)) for row, each in zip(rows, named, strict=True)]
    parts = [each for tested, each in staged if not tested], [each for tested, each in staged if tested]
    if out:
        _save({Path(out, "pool.jsonl"): parts[0], Path(out, "test.jsonl"): parts[1]})
    return parts


def _save(files: Mapping[Path, Sequence[Record]]) -> None:
    for path, records in files.items():
        check_free(path, b"".join(map(dumps, records)))
    for path, records in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_new(records, path)
        log.info("%s: %d records", path, len(records))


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
