"""Finished work on disk, from which a stopped run carries on. `--out`, a scan and an audit all use it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from icltools.core.errors import UserError
from icltools.core.hashing import dumps
from icltools.core.jsonl import GZIP_ERRORS, Located, is_gzip, open_bytes, parse, write


class Journal:
    """A file of records that grows a line at a time. A last line that was cut short is no part of it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cut_at: int | None = None
        """Where such a line begins. Reading to the end finds that."""

    def __iter__(self) -> Iterator[Located]:
        if not self.path.exists():
            return
        size = 0
        try:
            with open_bytes(self.path) as file:
                for number, line in enumerate(file, 1):
                    if not line.endswith(b"\n"):
                        self.cut_at = size
                        return
                    size += len(line)
                    yield parse(line, f"{self.path}:{number}")
        except GZIP_ERRORS as error:
            raise UserError(
                f"{self.path}: damaged gzip file ({error}); move it, or give another --out"
            ) from None

    def add(self, records: Iterable[Mapping[str, Any]]) -> None:
        with self.path.open("ab") as file:
            if self.cut_at is not None:
                file.truncate(self.cut_at)
                self.cut_at = None
            for record in records:
                file.write(dumps(record))
                file.flush()

    def replace_with(self, records: Iterable[Mapping[str, Any]]) -> None:
        write(records, self.path)
        self.cut_at = None

    def move_to(self, path: Path) -> None:
        if is_gzip(self.path) or is_gzip(path):
            write(self, path)
            self.path.unlink()
        else:
            with self.path.open("rb") as file:
                os.fsync(file.fileno())
            self.path.replace(path)
        self.path = path
