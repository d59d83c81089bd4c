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
    from icltools.errors import UserError, log
    from icltools.files import atomic
    from icltools.records.jsonl import dumps
    from icltools.stages.split import split

    parts = dict(
        zip(
            (out / "pool.jsonl", out / "test.jsonl"),
            split(records_of(files), test=test, seed=seed),
            strict=True,
        )
    )
    contents = {path: b"".join(map(dumps, records)) for path, records in parts.items()}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise UserError(f"{path} exists with other records; remove it, or give another --out")
    out.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        with atomic(path) as file:
            file.write(content)
        log.info("%s: %d records", path, len(parts[path]))
