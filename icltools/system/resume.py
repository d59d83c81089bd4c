"""`--out FILE`: results go to FILE.partial a line at a time, and the same command carries on from there."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from icltools.core.errors import OutageError, UserError, located, log
from icltools.core.files import sole_writer
from icltools.core.journal import Journal
from icltools.core.jsonl import Reader, Record, Records
from icltools.data.records import is_older_form, run_of, setup_of
from icltools.system.job import Job, finish
from icltools.system.models import Models
from icltools.system.recheck import changed_rows, seems_unchanged
from icltools.system.workspace import RecordedSystems

Finish = Callable[[Iterable[Job]], Iterable[Record]]

REMEDY = "run the same command on the same input, or give another --out"
OTHER_METHODS = "is from a release with other methods"
SAMPLE = 24


@dataclass
class _Stored:
    """What an earlier run has left in a file."""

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
    jobs: Iterable[Job], source: Records, out: Path | None, systems: RecordedSystems, what: str
) -> Iterator[Record]:
    """The jobs' results as they come; or all of them into `out`, and then from there."""

    def results(left: Iterable[Job]) -> Iterable[Record]:
        return systems.workspace.progress(finish(left, source), what, None)

    if not out:
        return iter(results(jobs))
    out = out.absolute()  # an application may change the current folder
    with sole_writer(out), keeping_replies(systems.models, out):
        carry_on(jobs, results, partial_of(out), out, systems)
    return iter(Reader(out))


@contextmanager
def keeping_replies(models: Models, out: Path) -> Iterator[None]:
    """Around a run into `out`. A server's replies stay beside that file until the run is whole."""
    replies = replies_of(out)
    models.keep_replies(replies)
    try:
        yield
    except OutageError:  # nothing tells since when its replies were no answers
        models.keep_replies(None)
        replies.unlink(missing_ok=True)
        raise
    finally:
        models.keep_replies(None)
    replies.unlink(missing_ok=True)


def replies_of(out: Path) -> Path:
    return out.with_name(f".{out.name}.replies")


def partial_of(out: Path) -> Path:
    return out.with_name(out.name + ".partial")


def carry_on(
    jobs: Iterable[Job], results: Finish, partial: Path, whole: Path, systems: RecordedSystems
) -> None:
    """Does the jobs that neither file holds yet, and those again that ended in an error."""
    if whole.exists() and (partial.exists() or not whole.is_file()):
        raise UserError(f"{whole} is in the way; move it, or give another --out")
    jobs, journal = iter(jobs), Journal(whole if whole.exists() else partial)
    found, first = _match(journal, jobs), next(jobs, None)
    if whole.exists() and journal.cut_at is not None:
        raise UserError(f"{whole}: this is not a finished run; {REMEDY}")
    if found.is_older and first:
        raise UserError(f"{journal.path} {OTHER_METHODS}; finish it with that release, or give another --out")
    if found.is_older:
        log.warning(
            "%s %s; it stays as it is, so give another --out for today's", journal.path, OTHER_METHODS
        )
    else:
        requests_before = systems.models.meter.count
        with located(str(journal.path)):
            if not seems_unchanged(systems, found.sample):
                changed_rows(systems, found.sample)
        results = _billing(results, systems.models.meter.count - requests_before)
        if found.failed:
            redone = dict(zip(found.failed, results(found.failed.values()), strict=True))
            journal.replace_with(redone.get(number, record) for number, record in enumerate(journal, 1))
    if first or not whole.exists():
        if whole.exists():  # the input has grown, so it is finished no longer
            journal.move_to(partial)
        journal.add(results(chain([first] if first else [], jobs)))
        journal.move_to(whole)


def _match(journal: Journal, jobs: Iterator[Job]) -> _Stored:
    """Checks each stored record against its job."""
    found = _Stored()
    for number, record in enumerate(journal, 1):
        if (job := next(jobs, None)) is None:
            raise UserError(f"{record.where}: the input ends before this record; {REMEDY}")
        found.is_older |= _is_older(record, job, record.where)
        if "error" in record:
            found.failed[number] = job
        else:
            found.note(number, record)
    return found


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
