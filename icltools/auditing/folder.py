"""An audit's folder: the work in progress, and the files of the finished audit."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from icltools.basics.errors import UserError, log
from icltools.basics.files import atomic, sole_writer
from icltools.parts.traits import THREATS
from icltools.records.jsonl import Record, parse, write, write_to
from icltools.records.setup import run_of
from icltools.running.job import Job, finish
from icltools.running.recheck import ChangedError, recheck
from icltools.running.resume import SAMPLE, keeping_replies, replies_of
from icltools.systems.builder import Builder


class AuditFolder:
    """Finished records go to `.progress/` a line at a time, so that an interrupted audit can carry on."""

    mark, command = ".icl-audit", "audit"
    summaries: tuple[str, ...] = ("verdict.jsonl", "report.html", "junit.xml", "summary.md")

    def __init__(self, path: Path) -> None:
        self.path, self.progress = path, path / ".progress"
        self.keeps_progress = False
        """Whether a run that has ended may still be carried on."""
        self._done: dict[str, Record] = {}
        self._results = [path / f"{name}.jsonl" for name in (*THREATS, "findings")]
        if not (path / self.mark).exists() and (taken := list(filter(Path.exists, self.own_files()))):
            raise UserError(f"{taken[0]} is in the way, and no {self.command} wrote it; give another --out")

    def own_files(self) -> list[Path]:
        return [*self._results, *(self.path / name for name in self.summaries)]

    @contextmanager
    def in_use(self, builder: Builder) -> Iterator[None]:
        self.progress.mkdir(parents=True, exist_ok=True)
        (self.path / self.mark).touch()
        with sole_writer(self.path / "audit"):
            for name in self.summaries:  # so that a run that stops leaves no old verdict for a build to read
                (self.path / name).unlink(missing_ok=True)
            with keeping_replies(builder, self.progress / "records.jsonl"), builder.remembering():
                yield
            if not self.keeps_progress:
                shutil.rmtree(self.progress)

    def resume(self, builder: Builder) -> None:
        """Take up the records of an interrupted audit, unless the system has changed since."""
        path = self.progress / "records.jsonl"
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        records = [parse(line, f"{path}:{number}") for number, line in enumerate(lines, 1)]
        try:
            recheck(builder, records[:: max(len(records) // SAMPLE, 1)])
        except ChangedError:
            log.info("the system has changed since the interrupted run, so this one starts anew")
            builder.keep_replies(None)
            shutil.rmtree(self.progress)
            self.progress.mkdir()
            builder.keep_replies(replies_of(path))
            return
        write(records, path)  # without a line that was cut short
        self._done = {run_of(record)["key"]: record for record in records}
        if records:
            log.info("carrying on from %d finished records", len(records))

    def results(self, jobs: Sequence[Job]) -> Iterator[Record]:
        """The jobs' records in their order, from the progress where it has them."""
        fresh = finish([job for job in jobs if job.key not in self._done])
        with (self.progress / "records.jsonl").open("ab") as file:
            for job in jobs:
                if job.key in self._done:
                    yield self._done[job.key]
                    continue
                record = next(fresh)
                if "error" not in record:
                    write_to([record], file)
                yield record

    def earlier_requests(self, records: Iterable[Record]) -> int:
        """What the interrupted audit paid for those of these records that it had finished."""
        earlier = [record for record in records if run_of(record)["key"] in self._done]
        return sum(
            run_of(record).get("requests", record.get("attack", {}).get("queries", 1)) for record in earlier
        )

    def write_results(self, records: Mapping[str, Sequence[Record]]) -> None:
        for path in self._results:
            if records.get(path.stem):
                write(records[path.stem], path)
            else:
                path.unlink(missing_ok=True)

    def write_text(self, name: str, text: str) -> None:
        with atomic(self.path / name) as file:
            file.write(text.encode())
