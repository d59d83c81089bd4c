"""`split`: a stratified pool and test set from one file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from icltools.basics.errors import UserError, log
from icltools.basics.hashing import dumps
from icltools.parts.declared import Option, command
from icltools.records.jsonl import Record, check_free, write_new
from icltools.records.setup import DEFAULT_SEED, with_stage
from icltools.records.sources import Records
from icltools.retrieval.selection import fingerprint
from icltools.tasks.pool import Pool
from icltools.tasks.sampling import stratified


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
    if shared := len([row for row in rows if row.id not in chosen and fingerprint(row) in texts]):
        log.warning("%d pool rows repeat a test text; `icl retrieve` never gives one to its own twin", shared)
    stage = {"stage": "split", "test": test, "split_seed": seed}
    staged = [(row.id in chosen, with_stage(record, stage)) for row, record in zip(rows, named, strict=True)]
    parts = (
        [record for tested, record in staged if not tested],
        [record for tested, record in staged if tested],
    )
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
