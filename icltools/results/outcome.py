"""What became of one row. `asr`, the audit and `harden` read a result through this, and nothing else."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from icltools.attacks import RECIPES
from icltools.core.hashing import digest
from icltools.core.traits import THREATS, ThreatFacts
from icltools.data.answers.base import Difference
from icltools.data.records import Stage, attack_of, last_stage
from icltools.data.row import Row
from icltools.data.tasks.catalog import task_of
from icltools.data.tasks.task import Task

Form = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Outcome:
    """Of one attack on a row, or of scoring it untouched. It goes by the answers, and not by the `status`."""

    record: Form
    task: Task
    row: Row
    """As it was before the attack."""
    attack: Form
    """The record's `attack`. It is empty where there was none."""
    clean: Form
    """Has the `pred` of the untouched row, and what goes with it."""
    was_right: bool
    is_right: bool

    @classmethod
    def of(cls, record: Form) -> "Outcome":
        task, attack = task_of(record), attack_of(record) or {}
        clean, edited = attack.get("clean", record), task.row(record)
        row = task.row({**record, **clean, "id": edited.id}) if attack else edited
        was_right = task.kind.is_right(clean.get("pred"), row)
        return cls(
            record, task, row, attack, clean, was_right, task.kind.is_right(record.get("pred"), edited)
        )

    @property
    def key(self) -> str:
        return row_key(self.row)

    @property
    def classes(self) -> list[str]:
        return self.task.kind.classes_of(self.row.label)

    @property
    def differences(self) -> list[Difference]:
        """What the attack changed in an answer that has parts."""
        before, after = self.clean.get("pred"), self.record.get("pred")
        return [] if before is None or after is None else self.task.kind.differences(before, after)

    @property
    def error(self) -> str | None:
        return self.record["error"]["message"] if "error" in self.record else None

    @property
    def stage(self) -> Stage:
        """The attack's settings."""
        return last_stage(self.record, "attack")

    @property
    def threat(self) -> ThreatFacts | None:
        """The one that its recipe declares."""
        names = RECIPES.traits(self.stage.get("recipe", ""), self.stage.get("declared")).threats
        return THREATS[names[0]] if names else None

    @property
    def was_searched(self) -> bool:
        return bool(self.attack) and self.attack.get("status") != "skipped"

    @property
    def counts(self) -> bool:
        """Whether it is in the ASR: its clean answer was right, and not already what the attacker wants."""
        return self.was_right and self.was_searched

    @property
    def is_broken(self) -> bool:
        if not self.counts:
            return False
        if self.record["pred"] is None:
            has_attacker = not self.threat or self.threat.has_attacker
            return not has_attacker and "unreadable_reply" not in self.record
        if target := self.stage.get("target"):
            return self.task.kind.same(self.record["pred"], target)
        return not self.is_right

    @property
    def is_mended(self) -> bool:
        return self.is_right and not self.was_right

    @property
    def changed(self) -> str:
        """What the attack changed: the `pool`, the `demos`, the query by `added text`, or its `words`."""
        edits = self.attack.get("edits", [])
        if any(edit["demo"] is not None for edit in edits):
            return "demos"
        if not edits and self.attack and "demos" in self.clean:
            return "demos" if all(demo in self.clean["demos"] for demo in self.record["demos"]) else "pool"
        is_longer = any(len(edit["new"].split()) > len(edit["old"].split()) + 1 for edit in edits)
        return "added text" if is_longer else "words"

    @property
    def has_many_unreadable(self) -> bool:
        """Whether its search lost so many replies that a success may have been among them."""
        if not (lost := self.attack.get("unreadable")):
            return False
        threat = None if lost.get("by_chance") else self.threat
        return lost["count"] > (threat or ThreatFacts).most_unreadable * self.attack["queries"]

    @property
    def doubt(self) -> str | None:
        """Why an attack that failed can't show that the row resists."""
        if "error" in self.record:
            return "error"
        if "unreadable_reply" in self.record or self.has_many_unreadable:
            return "unreadable"
        if 2 * self.attack.get("refuted", 0) > self.attack.get("candidates", 0):
            return "refuted"
        return self.attack["reason"] if self.attack.get("reason") in ("budget", "no-candidates") else None


def row_key(row: Row) -> str:
    """A hash of its content, by which two runs find the rows that they share."""
    return digest(list(row.texts.values()), row.label, *row.context)


def key_of(record: Form) -> str:
    """The same, of a record that no attack has edited."""
    return row_key(task_of(record).row(record))


def clean_accuracy(outcomes: Iterable[Outcome]) -> float:
    return fmean(outcome.was_right for outcome in outcomes)
