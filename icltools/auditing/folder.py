"""An audit's folder: the work in progress, and the files of the finished audit."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from icltools.auditing.ledger import Ledger
from icltools.auditing.page import junit_xml
from icltools.core import older
from icltools.core.errors import log
from icltools.core.files import sole_writer
from icltools.core.hashing import dumps
from icltools.core.journal import Journal
from icltools.core.jsonl import Record
from icltools.core.traits import THREATS
from icltools.data.records import run_of
from icltools.results.outcome import Form, Outcome
from icltools.system.job import Job, finish
from icltools.system.models import Models
from icltools.system.recheck import ChangedError, changed_rows, seems_unchanged
from icltools.system.resume import keeping_replies, replies_of
from icltools.system.running import Running

PROGRESS = ".progress"
IN_PROGRESS = ("records.jsonl", ".records.jsonl.*", "scan-*.jsonl*", ".scan-*.jsonl*")


def evidence_of(threats: Iterable[Any]) -> list[str]:
    own = ((threat.name, f"{threat.name}-classes", *threat.files) for threat in threats)
    return ["accuracy", *(name for names in own for name in names)]


class AuditFolder:
    """Finished records go to `.progress/` a line at a time, so that an interrupted audit can carry on."""

    command = "audit"
    summaries: tuple[str, ...] = ("verdict.jsonl", "report.html", "junit.xml", "summary.md")

    def __init__(self, path: Path, inputs: Iterable[Path]) -> None:
        self.path = path.absolute()  # an application may change the current folder
        self.shown, self.progress = path, self.path / PROGRESS
        self._journal = Journal(self.progress / "records.jsonl")
        self.ledger = Ledger(self.path, self.command, inputs)
        self.keeps_progress = False
        """Whether a run that has ended may still be carried on."""
        self.finished: dict[str, Record] = {}
        """The interrupted run's records, by their keys."""
        self._stored: dict[str, Record] = {}
        self._resumed: set[str] = set()

    def retract(self) -> None:
        """Before all else, so that a run that stops leaves no old verdict for a build to read."""
        self.ledger.remove(self.summaries)

    @property
    def evidence(self) -> list[str]:
        """All the files that a run may write beside its summaries."""
        return [f"{name}.jsonl" for name in evidence_of(THREATS.values())]

    @contextmanager
    def in_use(self, models: Models, evidence: Iterable[str]) -> Iterator[None]:
        """`evidence` names those that this run may write."""
        self.ledger.check_free([*self.summaries, *evidence, PROGRESS])
        self.path.mkdir(parents=True, exist_ok=True)
        with sole_writer(self.path / "audit"):
            self.ledger.remove([*self.summaries, *self.evidence, older.mark_of(self.command)])
            self.ledger.make_folder(PROGRESS)
            self._stored = {run_of(record)["key"]: record for record in self._journal}
            models.remember(True)
            try:
                with keeping_replies(models, self._journal.path):
                    yield
            finally:
                models.remember(False)
            if not self.keeps_progress:
                self._clear_progress()
                self.ledger.remove([PROGRESS])

    def resume(self, running: Running) -> None:
        """Take up a system's records from an interrupted run, unless it has changed since."""
        if running.key in self._resumed:
            return
        self._resumed.add(running.key)
        records = [record for record in self._stored.values() if run_of(record).get("system") == running.key]
        if not running.system.can("determinism"):
            records = self._still_true(records, running)
        self.finished |= {run_of(record)["key"]: record for record in records}
        if records:
            log.info("carrying on from %d finished records", len(records))

    def _still_true(self, records: Sequence[Record], running: Running) -> list[Record]:
        records = [
            record for record in records if Outcome.of(record).was_right
        ]  # the others may be from an outage
        is_first = len(self._resumed) == 1
        if not is_first and seems_unchanged(lambda record: running, records):  # it has the first one's model
            return records
        try:
            changed = changed_rows(lambda record: running, records)
        except ChangedError:
            self.start_anew(running.models)
            return []
        if changed or (is_first and not records):  # nothing vouches for the kept replies
            with self.without_kept_replies(running.models):
                replies_of(self._journal.path).unlink(missing_ok=True)
        # If it is noisy, all rows are scored anew, or the wrong ones would get a second chance.
        return [each for each in records if not changed or ("attack" in each and each["id"] not in changed)]

    def start_anew(self, models: Models) -> None:
        log.info("the system has changed since the interrupted run, so this one starts anew")
        with self.without_kept_replies(models):
            self._clear_progress()
        self._journal, self._stored, self.finished = Journal(self._journal.path), {}, {}

    @contextmanager
    def without_kept_replies(self, models: Models) -> Iterator[None]:
        models.keep_replies(None)
        try:
            yield
        finally:
            models.keep_replies(replies_of(self._journal.path))

    def outcomes(self, jobs: Sequence[Job]) -> Iterator[Outcome]:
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

    def write_summaries(self, verdicts: Sequence[Record], page: str, markdown: str, seconds: float) -> None:
        for name, text in (
            ("report.html", page),
            ("junit.xml", junit_xml(verdicts, seconds)),
            ("summary.md", markdown),
        ):
            self.ledger.write(name, text.encode())
        self.write_records({"verdict": verdicts})

    def _clear_progress(self) -> None:
        for pattern in IN_PROGRESS:
            for path in self.progress.glob(pattern):
                path.unlink()
        for path in self.progress.glob("training-*"):
            shutil.rmtree(path)
