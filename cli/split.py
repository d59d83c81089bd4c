from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Files, records_of


def command(
    test: Annotated[int, Option(min=1, help="How many records go to the test set.")],
    out: Annotated[Path, Option(help="Folder for pool.jsonl and test.jsonl.")],
    files: Files = None,
    seed: Annotated[int, Option(help="Seed of the split.")] = 1,
) -> None:
    """Split records into a pool and a test set, in the classes' proportions."""
    from icltools.errors import log
    from icltools.records.jsonl import check_free, dumps, write_new
    from icltools.stages.split import split

    parts = dict(
        zip(
            (out / "pool.jsonl", out / "test.jsonl"),
            split(records_of(files), test=test, seed=seed),
            strict=True,
        )
    )
    for path, records in parts.items():
        check_free(path, b"".join(map(dumps, records)))
    out.mkdir(parents=True, exist_ok=True)
    for path, records in parts.items():
        write_new(records, path)
        log.info("%s: %d records", path, len(records))
