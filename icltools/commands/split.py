"""`split`: a stratified pool and test set from one file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from icltools.core.declared import Option, command
from icltools.core.errors import log
from icltools.core.hashing import DEFAULT_SEED, dumps
from icltools.core.jsonl import Record, Records, check_free, write_new
from icltools.data.tasks.pool import pool_and_test


@command()
def split(
    records: Records,
    *,
    test: Annotated[int, Option("How many records go to the test set.", ge=1)],
    seed: Annotated[int, Option("Seed of the split.")] = DEFAULT_SEED,
    out: Path | str | None = None,
) -> tuple[list[Record], list[Record]]:
    """The pool, and `test` records in the classes' proportions. The folder `out` gets a file of each."""
    parts = pool_and_test(list(records), test, seed)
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
