"""An audit's folder: the work in progress, and the files of the finished audit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from icltools.auditing.ledger import Ledger
from icltools.basics import older
from icltools.basics.errors import log
from icltools.basics.files import sole_writer
from icltools.basics.hashing import dumps
from icltools.metrics.outcome import Form, Outcome
from icltools.parts.traits import THREATS
from icltools.records.jsonl import Record
from icltools.records.setup import run_of
from icltools.running.job import Job, finish
from icltools.running.journal import Journal
from icltools.running.recheck import ChangedError, changed_rows
from icltools.running.resume import keeping_replies, replies_of
from icltools.systems.builder import Builder

PROGRESS = ".progress"
IN_PROGRESS = ("records.jsonl", ".records.jsonl.*", "scan-*.jsonl*", ".scan-*.jsonl*")


class AuditFolder:
    """Finished records go to `.progress/` a line at a time, so that an interrupted audit can carry on."""

    command = "audit"
    summaries: tuple[str, ...] = ("verdict.jsonl", "report.html", "junit.xml", "summary.md")
    evidence: tuple[str, ...] = tuple(f"{name}.jsonl" for name in (*THREATS, "accuracy", "findings"))

    def __init__(self, path: Path, inputs: Iterable[Path]) -> None:
        self.path = path.absolute()  # an application may change the current folder
        self.shown, self.progress = path, self.path / PROGRESS
        self._journal = Journal(self.progress / "records.jsonl")
        self.ledger = Ledger(self.path, self.command, inputs)
        self.keeps_progress = False
        """Whether a run that has ended may still be carried on."""
        self.finished: dict[str, Record] = {}
        """The interrupted run's records, by their keys."""

    def retract(self) -> None:
        """Before all else, so that a run that stops leaves no old verdict for a build to read."""
        self.ledger.remove(self.summaries)

    @contextmanager
    def in_use(self, builder: Builder, evidence: Iterable[str]) -> Iterator[None]:
        """`evidence` names the files that the run may write beside its summaries."""
        self.ledger.check_free([*self.summaries, *evidence, PROGRESS])
        self.path.mkdir(parents=True, exist_ok=True)
        with sole_writer(self.path / "audit"):
            self.ledger.remove([*self.summaries, *self.evidence, older.mark_of(self.command)])
            self.ledger.make_folder(PROGRESS)
            with keeping_replies(builder, self._journal.path), builder.remembering():
                yield
            if not self.keeps_progress:
                self._clear_progress()
                self.ledger.remove([PROGRESS])

    def resume(self, builder: Builder, first_row: Record) -> None:
        """Take up the records of an interrupted run, unless the system has changed since."""
        files, records = run_of(first_row).get("files", {}), list[Record](self._journal)
        # A defence's files may have been temporary, so a record is checked only where this run has them too.
        at_hand = [
            {**record, "run": {**run_of(record), "files": files}}
            for record in records
            if run_of(record).get("files", {}).keys() <= files.keys()
        ]
        if not builder.deploy(first_row).system.can("determinism"):  # a wrong answer may be from an outage
            records, at_hand = (
                [one for one in own if Outcome.of(one).was_right] for own in (records, at_hand)
            )
            try:
                changed = changed_rows(builder, at_hand)
            except ChangedError:
                self.start_anew(builder)
                return
            if changed:  # It is noisy. All rows are scored anew, or the wrong ones would get a second chance.
                records = [record for record in records if "attack" in record and record["id"] not in changed]
                with self.without_kept_replies(builder):
                    replies_of(self._journal.path).unlink(missing_ok=True)
        self._journal.replace_with(records)
        self.finished = {run_of(record)["key"]: record for record in records}
        if records:
            log.info("carrying on from %d finished records", len(records))

    def start_anew(self, builder: Builder) -> None:
        log.info("the system has changed since the interrupted run, so this one starts anew")
        with self.without_kept_replies(builder):
            self._clear_progress()
        self.finished = {}

    @contextmanager
    def without_kept_replies(self, builder: Builder) -> Iterator[None]:
        builder.keep_replies(None)
        try:
            yield
        finally:
            builder.keep_replies(replies_of(self._journal.path))

    def results(self, jobs: Sequence[Job]) -> Iterator[Outcome]:
        """The jobs' outcomes in their order, from the progress where it has them."""
        fresh = finish([job for job in jobs if job.key not in self.finished])
        for job in jobs:
            record = self.finished.get(job.key) or next(fresh)
            if job.key not in self.finished and "error" not in record:
                self._journal.add([record])
            yield Outcome.of(record)

    def earlier_requests(self, records: Iterable[Form]) -> int:
        """What the interrupted audit paid for those of these records that it had finished."""
        earlier = [record for record in records if run_of(record)["key"] in self.finished]
        return sum(
            run_of(record).get("requests", record.get("attack", {}).get("queries", 1)) for record in earlier
        )

    def write_records(self, records: Mapping[str, Sequence[Form]]) -> None:
        for name, lines in records.items():
            if lines:
                self.ledger.write(f"{name}.jsonl", b"".join(map(dumps, lines)))

    def _clear_progress(self) -> None:
        for pattern in IN_PROGRESS:
            for path in self.progress.glob(pattern):
                path.unlink()
