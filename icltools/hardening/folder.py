"""The folder of `icl harden`: a guard, and beside it the evidence for it."""

from collections.abc import Mapping
from pathlib import Path

from icltools.auditing.folder import AuditFolder
from icltools.guard.folder import MANIFEST, POOL, WORDPIECES
from icltools.hardening.contender import Contender
from icltools.records.jsonl import write

SIDES = ("before", "after")


class HardeningFolder(AuditFolder):
    mark, summaries, command = ".icl-harden", ("report.html", "result.jsonl"), "`icl harden`"

    def own_files(self) -> list[Path]:
        names = [*self.summaries, *(f"{side}.jsonl" for side in SIDES)]
        if not self.has_guard:
            names += [POOL, WORDPIECES]
        return [self.path / name for name in names]

    @property
    def has_guard(self) -> bool:
        return (self.path / MANIFEST).exists()

    def write_attacks(self, contenders: Mapping[str, Contender]) -> None:
        for side in SIDES:
            (self.path / f"{side}.jsonl").unlink(missing_ok=True)
        for side, contender in contenders.items():
            if records := [record for name in contender.plan for record in contender.evidence(name).records]:
                write(records, self.path / f"{side}.jsonl")
