"""`--out FILE`: results go to FILE.partial a line at a time, and the same command carries on from there."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

from icltools.errors import UserError, located, log
from icltools.files import sole_writer
from icltools.records.jsonl import (
    GZIP_ERRORS,
    Reader,
    Record,
    atomic_records,
    is_gzip,
    open_bytes,
    parse,
    write_to,
)
from icltools.records.setup import corrections_between, run_of, setup_of
from icltools.records.sources import Records
from icltools.stages.job import Job, finish
from icltools.stages.workspace import Workspace

Finish = Callable[[Iterable[Job]], Iterable[Record]]

REMEDY = "run the same command on the same input, or give another --out"


def deliver(
    jobs: Iterable[Job], source: Records, out: Path | None, workspace: Workspace, what: str
) -> Iterator[Record]:
    """The results as they come; or all of them into `out`, and then from there."""

    def results(left: Iterable[Job]) -> Iterable[Record]:
        return workspace.progress(finish(left, source), what, None)

    if not out:
        return iter(results(jobs))
    with sole_writer(out):
        carry_on(jobs, results, partial_of(out), out)
    return iter(Reader(out))


def partial_of(out: Path) -> Path:
    return out.with_name(out.name + ".partial")


def carry_on(jobs: Iterable[Job], results: Finish, partial: Path, whole: Path) -> None:
    """Does the jobs that neither file holds yet."""
    if whole.exists() and (partial.exists() or not whole.is_file()):
        raise UserError(f"{whole} is in the way; move it, or give another --out")
    jobs, stored = iter(jobs), whole if whole.exists() else partial
    size, corrected = _match(stored, jobs, cut_allowed=stored == partial) if stored.exists() else (0, set())
    first = next(jobs, None)
    if corrected:
        cause = f"{stored} is from a release whose method differs in {', '.join(sorted(corrected))}"
        if first:
            raise UserError(f"{cause}; finish it with that release, or give another --out")
        log.warning("%s; it stays as it is, so give another --out for today's method", cause)
    if stored == whole:
        if first is None:
            return
        _move(whole, partial)  # the input has grown, so it is finished no longer
    with partial.open("ab") as file:
        file.truncate(size)
        write_to(results(chain([first] if first else [], jobs)), file)
        os.fsync(file.fileno())
    _move(partial, whole)


def _move(source: Path, target: Path) -> None:
    if not (is_gzip(source) or is_gzip(target)):
        source.replace(target)
        return
    with open_bytes(source) as file, atomic_records(target) as sink:
        shutil.copyfileobj(file, sink)
    source.unlink()


def _match(stored: Path, jobs: Iterator[Job], *, cut_allowed: bool) -> tuple[int, set[str]]:
    """Checks each stored line against its job. Gives the size of the whole lines, and the corrections that
    have been made since they were written."""
    size, corrected = 0, set()
    try:
        with open_bytes(stored) as file:
            for number, line in enumerate(file, 1):
                if cut_allowed and not line.endswith(b"\n"):
                    break
                corrected |= _check(line, next(jobs, None), f"{stored}:{number}")
                size += len(line)
    except GZIP_ERRORS as error:
        raise UserError(f"{stored}: damaged gzip file ({error}); move it, or give another --out") from None
    return size, corrected


def _check(line: bytes, job: Job | None, where: str) -> set[str]:
    if not line.endswith(b"\n"):
        raise UserError(f"{where}: this is not a finished run; {REMEDY}")
    if job is None:
        raise UserError(f"{where}: the input ends before this record; {REMEDY}")
    record = parse(line, where)
    with located(where):
        if (key := run_of(record).get("key")) == job.key:
            return set()
        corrected = corrections_between(setup := setup_of(record), job.setup())
        if corrected is None or key != job.key_under(setup):
            stages = zip(setup["stages"], job.setup()["stages"], strict=False)
            apart = ", ".join(
                sorted({key for old, new in stages for key in {*old, *new} if old.get(key) != new.get(key)})
            )
            raise UserError(
                f"written with other settings{apart and f' ({apart})'} or from other input; {REMEDY}"
            )
    return corrected
