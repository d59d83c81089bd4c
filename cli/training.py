"""What the three training commands share."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from icltools import Workspace
from icltools.core.errors import UserError
from icltools.core.jsonl import Reader, Record

from .output import emit, records_of
from .progress import tracked


def pool_of(files: Sequence[Path] | None) -> Reader:
    if not files and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UserError("several processes can't share stdin; name the pool as a file argument")
    return records_of(files)


def logging_workspace() -> Workspace:
    """Each line of the log goes to stdout as it comes."""

    def progress(lines: Iterable[Record], what: str, total: int | None) -> Iterator[Record]:
        for line in tracked(lines, what, total):
            emit([line])
            yield line

    return Workspace(progress)
