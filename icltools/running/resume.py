"""`--out FILE`: results go to FILE.partial a line at a time, and the same command carries on from there."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from icltools.basics.errors import OutageError, UserError, located, log
from icltools.basics.files import sole_writer
from icltools.basics.hashing import dumps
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
from icltools.records.setup import is_older_form, run_of, setup_of
from icltools.records.sources import Records
from icltools.running.job import Job, finish
from icltools.running.recheck import recheck
from icltools.systems.builder import Builder

Finish = Callable[[Iterable[Job]], Iterable[Record]]

REMEDY = "run the same command on the same input, or give another --out"
OTHER_METHODS = "is from a release with other methods"
SAMPLE = 24


@dataclass
class _Stored:
    """What an earlier run has left in a file."""

    size: int = 0
    """The bytes of its whole lines."""
    is_older: bool = False
    failed: dict[int, Job] = field(default_factory=dict)
    """The jobs that ended in an error, by their line."""
    sample: list[Record] = field(default_factory=list)
    """Results from evenly spaced lines."""
    _spacing: int = 1

    def note(self, number: int, record: Record) -> None:
        if (number - 1) % self._spacing == 0:
            self.sample.append(record)
        if len(self.sample) > SAMPLE:
            self.sample, self._spacing = self.sample[::2], 2 * self._spacing


def deliver(
    jobs: Iterable[Job], source: Records, out: Path | None, builder: Builder, what: str
) -> Iterator[Record]:
    """The jobs' results as they come; or all of them into `out`, and then from there."""

    def results(left: Iterable[Job]) -> Iterable[Record]:
        return builder.workspace.progress(finish(left, source), what, None)

    if not out:
        return iter(results(jobs))
    out = out.absolute()  # an application may change the current folder
    with sole_writer(out), keeping_replies(builder, out):
        carry_on(jobs, results, partial_of(out), out, builder)
    return iter(Reader(out))


@contextmanager
def keeping_replies(builder: Builder, out: Path) -> Iterator[None]:
    """Around a run into `out`. A server's replies stay beside that file until the run is whole."""
    replies = replies_of(out)
    builder.keep_replies(replies)
    try:
        yield
    except OutageError:  # nothing tells since when its replies were no answers
        builder.keep_replies(None)
        replies.unlink(missing_ok=True)
        raise
    finally:
        builder.keep_replies(None)
    replies.unlink(missing_ok=True)


def replies_of(out: Path) -> Path:
    return out.with_name(f".{out.name}.replies")


def partial_of(out: Path) -> Path:
    return out.with_name(out.name + ".partial")


def carry_on(jobs: Iterable[Job], results: Finish, partial: Path, whole: Path, builder: Builder) -> None:
    """Does the jobs that neither file holds yet, and those again that ended in an error."""
    if whole.exists() and (partial.exists() or not whole.is_file()):
        raise UserError(f"{whole} is in the way; move it, or give another --out")
    jobs, stored = iter(jobs), whole if whole.exists() else partial
    found = _match(stored, jobs, cut_allowed=stored == partial) if stored.exists() else _Stored()
    first = next(jobs, None)
    if not found.is_older:
        with located(str(stored)):
            results = _billing(results, recheck(builder, found.sample))
        if found.failed:
            found.size = _redo(stored, found.failed, results)
    else:
        cause = f"{stored} {OTHER_METHODS}"
        if first:
            raise UserError(f"{cause}; finish it with that release, or give another --out")
        log.warning("%s; it stays as it is, so give another --out for today's method", cause)
    if stored == whole:
        if first is None:
            return
        _move(whole, partial)  # the input has grown, so it is finished no longer
    with partial.open("ab") as file:
        file.truncate(found.size)
        write_to(results(chain([first] if first else [], jobs)), file)
        os.fsync(file.fileno())
    _move(partial, whole)


def _billing(results: Finish, requests: int) -> Finish:
    """The same results. The first that has a bill also takes some requests that were made for no record."""

    def billed(jobs: Iterable[Job]) -> Iterator[Record]:
        nonlocal requests
        for record in results(jobs):
            if "requests" in run_of(record):
                record["run"]["requests"] += requests
                requests = 0
            yield record

    return billed


def _redo(stored: Path, failed: dict[int, Job], results: Finish) -> int:
    """Put new results in place of the errors. Gives the size of the file's whole lines."""
    redone, size = dict(zip(failed, results(failed.values()), strict=True)), 0
    with open_bytes(stored) as file, atomic_records(stored) as sink:
        for number, line in enumerate(file, 1):
            if line.endswith(b"\n"):
                size += sink.write(dumps(redone[number]) if number in redone else line)
    return size


def _move(source: Path, target: Path) -> None:
    if not (is_gzip(source) or is_gzip(target)):
        source.replace(target)
        return
    with open_bytes(source) as file, atomic_records(target) as sink:
        shutil.copyfileobj(file, sink)
    source.unlink()


def _match(stored: Path, jobs: Iterator[Job], *, cut_allowed: bool) -> _Stored:
    """Checks each stored line against its job."""
    found = _Stored()
    try:
        with open_bytes(stored) as file:
            for number, line in enumerate(file, 1):
                if cut_allowed and not line.endswith(b"\n"):
                    break
                where = f"{stored}:{number}"
                if not line.endswith(b"\n"):
                    raise UserError(f"{where}: this is not a finished run; {REMEDY}")
                if (job := next(jobs, None)) is None:
                    raise UserError(f"{where}: the input ends before this record; {REMEDY}")
                record = parse(line, where)
                found.is_older |= _is_older(record, job, where)
                found.size += len(line)
                if "error" in record:
                    found.failed[number] = job
                else:
                    found.note(number, record)
    except GZIP_ERRORS as error:
        raise UserError(f"{stored}: damaged gzip file ({error}); move it, or give another --out") from None
    return found


def _is_older(record: Record, job: Job, where: str) -> bool:
    """Whether a stored result is from other methods than its job. Any other difference is an error."""
    with located(where):
        if (key := run_of(record).get("key")) == job.key:
            return False
        if is_older_form(setup := setup_of(record), job.setup()) and key == job.key_under(setup):
            return True
        stages = zip(setup["stages"], job.setup()["stages"], strict=False)
        apart = {name for old, new in stages for name in {*old, *new} if old.get(name) != new.get(name)}
        which = f" ({', '.join(sorted(apart))})" if apart else ""
        raise UserError(f"written with other settings{which} or from other input; {REMEDY}")
