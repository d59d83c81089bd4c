"""The folder of `icl harden`: the guard in a folder of its own, and beside that the evidence for it."""

from collections.abc import Mapping

from icltools.auditing.folder import PROGRESS, AuditFolder
from icltools.guard.folder import DEPLOYED, MANIFEST


class HardeningFolder(AuditFolder):
    command = "harden"
    summaries = ("report.html", "result.jsonl")

    @property
    def evidence(self) -> list[str]:
        return ["before.jsonl", "after.jsonl"]

    @property
    def has_guard(self) -> bool:
        return any((folder / MANIFEST).exists() for folder in (self.path, self.path / DEPLOYED))

    @property
    def to_be_replaced(self) -> list[str]:
        """A guard at the top would be loaded in place of the new one."""
        deployed = [f"{DEPLOYED}/{path.name}" for path in (self.path / DEPLOYED).glob("*")]
        return [*self.evidence, MANIFEST, *deployed]

    def publish(self, files: Mapping[str, bytes]) -> None:
        """In place of all of the guard that was there."""
        at_the_top = set(self.ledger.names(".")) - {*self.summaries, *self.evidence, PROGRESS}
        self.ledger.remove([*at_the_top, *self.ledger.names(DEPLOYED)])
        for name, content in files.items():
            self.ledger.write(f"{DEPLOYED}/{name}", content)
