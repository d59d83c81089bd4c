"""`--out FILE`: results go to FILE.partial a line at a time, and the same command carries on from there."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from icltools.errors import UserError
from icltools.files import sole_writer
from icltools.records.jsonl import Record, parse, write
from icltools.records.setup import run_of
from icltools.stages.job import Job

Finish = Callable[[Iterable[Job]], Iterable[Record]]


def save(jobs: Iterable[Job], finish: Finish, out: Path) -> None:
    with sole_writer(out):
        carry_on(jobs, finish, partial_of(out), out)


def partial_of(out: Path) -> Path:
    return out.with_name(out.name + ".partial")


def carry_on(jobs: Iterable[Job], finish: Finish, partial: Path, whole: Path) -> None:
    """Does the jobs that neither file holds yet."""
    if whole.exists() and (partial.exists() or not whole.is_file()):
        raise UserError(f"{whole} is in the way; move it, or give another --out")
    jobs, stored = iter(jobs), whole if whole.exists() else partial
    size = _matching_bytes(stored, jobs, cut_allowed=stored == partial) if stored.exists() else 0
    first = next(jobs, None)
    if stored == whole:
        if first is None:
            return
        whole.rename(partial)  # the input has grown, so it is finished no longer
    with partial.open("ab") as file:
        file.truncate(size)
        write(finish(chain([first] if first else [], jobs)), file)
        os.fsync(file.fileno())
    partial.replace(whole)


def _matching_bytes(stored: Path, jobs: Iterator[Job], *, cut_allowed: bool) -> int:
    """Checks each stored line against its job, and gives the size of the whole lines."""
    size, remedy = 0, "run the same command on the same input, or give another --out"
    with stored.open("rb") as file:
        for number, line in enumerate(file, 1):
            where = f"{stored}:{number}"
            if not line.endswith(b"\n"):
                if cut_allowed:
                    break
                raise UserError(f"{where}: this is not a finished run; {remedy}")
            if (job := next(jobs, None)) is None:
                raise UserError(f"{where}: the input ends before this record; {remedy}")
            if run_of(parse(line, where)).get("key") != job.key:
                raise UserError(f"{where}: written with other settings or from other input; {remedy}")
            size += len(line)
    return size
