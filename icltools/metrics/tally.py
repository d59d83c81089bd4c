"""What is kept of the records of one setup: about fourteen bytes each, and some sums."""

from array import array
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from icltools.errors import UserError
from icltools.hashing import digest
from icltools.metrics.bleu import Bleu
from icltools.metrics.settings import Settings, setting
from icltools.records.row import Row
from icltools.records.setup import attack_of, run_of
from icltools.records.text import WORD
from icltools.tasks.task import Task

CLEAN_RIGHT, RIGHT, COUNTED, GAINED, LOST, CLEAN_TARGET, CLEAN_SILENT, SEARCHED, SILENT, BROKEN, MENDED = (
    1 << bit for bit in range(11)
)
"""COUNTED: in the ASR's denominator. GAINED and LOST: +1 and -1 in its numerator. SILENT: a searched
record has no answer. BROKEN and MENDED: the edits made a right answer a wrong one, or the other way."""

FEW = 10
"""A word attack that fails on fewer candidates has hardly tried."""
NOISE_MARGIN = 0.05
"""A lead in probability that half-precision arithmetic alone can give or take."""


class Tally:
    def __init__(self, settings: Settings, task: Task, first: Mapping[str, Any]) -> None:
        self.settings, self.task, self.run = settings, task, run_of(first)
        self.first = first
        self.target = settings.get("attack.target")
        self.kind = None
        if "attack.recipe" in settings or "attack" in first:
            self.kind = "targeted" if self.target else "transfer" if "judge.model" in settings else "drop"
        self.noisy = setting(settings, "dtype", "fp32") != "fp32" or setting(settings, "int8", False)
        self.keys, self.flags, self.queries = array("Q"), array("H"), array("I")
        self.sums: Counter[str] = Counter()
        self.labels: Counter[str] = Counter()
        self.statuses: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.radii = array("h")
        """Under a vote, each record's certificate, or -1 if it is wrong."""
        self.bleu = Bleu()

    def add(self, record: Mapping[str, Any]) -> None:
        if "error" in record:
            self.sums["errors"] += 1
            return
        attack, task = attack_of(record), self.task
        clean = attack["clean"] if attack else record
        if "pred" not in record or "pred" not in clean:
            raise UserError("the record has no prediction; run `icl score` before this")
        if bool(attack) != bool(self.kind):
            raise UserError("attacked and unattacked records have the same setup; keep them apart")
        if dropped := run_of(record).get("dropped_demos"):
            self.sums.update(shortened=1, dropped_demos=dropped)
        row = task.row(record)
        before = task.row({**record, **clean, "id": row.id}) if attack else row
        self.keys.append(int(digest(row.id, list(before.texts.values()), before.label), 16))
        preds = record["pred"], clean["pred"]
        if not all(pred is None or task.kind.is_answer(pred, row) for pred in preds):
            raise UserError(f"`pred` is no answer of {task.name}; run `icl score` on the record")
        if task.kind.metric == "bleu":
            self.flags.append(CLEAN_SILENT * (clean["pred"] is None))
            self.bleu.add(record["pred"] or "", row.label)
            return
        if task.kind.needs == "probabilities":
            self.labels[before.label] += 1
        right, clean_right = map(task.kind.is_right, preds, (row, before))
        if "certified" in clean or self.radii:
            self.radii.extend([-1] * (len(self.flags) - len(self.radii)))
            self.radii.append(clean.get("certified", -1) if clean_right else -1)
        flags = CLEAN_RIGHT * clean_right | RIGHT * right | CLEAN_SILENT * (clean["pred"] is None)
        self.flags.append(flags | self._attacked(record, attack, before, flags) if attack else flags)

    def _attacked(self, record: Mapping[str, Any], attack: Mapping[str, Any], before: Row, flags: int) -> int:
        clean_right, right = bool(flags & CLEAN_RIGHT), bool(flags & RIGHT)
        searched, answered = attack.get("status") != "skipped", record["pred"] is not None
        if self.target:
            counted, same = not self.task.kind.is_right(self.target, before), self.task.kind.same
            gained = counted and same(record["pred"], self.target)
            extra = CLEAN_TARGET * (counted and same(attack["clean"]["pred"], self.target))
        else:
            counted = clean_right and (searched or self.kind == "drop")
            gained = counted and answered and not right
            extra = LOST * (self.kind == "drop" and right and not clean_right)
        self.queries.append(attack.get("queries", 0))
        self.statuses[str(attack.get("status"))] += 1
        if "reason" in attack:
            self.reasons[attack["reason"]] += 1
            resisted, words = attack["reason"] == "resisted", "attack.max_share" in self.settings
            self.sums["few"] += resisted and words and attack.get("candidates", FEW) < FEW
            graded = self.task.kind.needs == "generation" and attack.get("spread", 0) > 0
            self.sums["still"] += resisted and attack.get("spread") == 0 and not _is_hard(record)
            self.sums["unguided"] += (
                resisted and _is_hard(record) and not graded and not (words and "probs" not in record)
            )
        self.sums.update(searched=searched, queries=searched * attack.get("queries", 0))
        if gained:
            self._success(record, attack)
        extra |= SEARCHED * searched | SILENT * (searched and not answered)
        extra |= BROKEN * (clean_right and answered and not right) | MENDED * (right and not clean_right)
        return COUNTED * counted | GAINED * gained | extra

    def _success(self, record: Mapping[str, Any], attack: Mapping[str, Any]) -> None:
        probs = sorted(record.get("probs", {}).values())
        if self.noisy and probs and "certified" not in record:
            self.sums["within_noise"] += probs[-1] - probs[-2] < NOISE_MARGIN
        edits = attack.get("edits", [])
        if labels := sum(edit["field"] == "label" for edit in edits):
            self.sums.update(label_successes=1, labels=labels)
        if len(edits) > labels:
            fields = self.settings.get("attack.fields") or self.task.editable
            self.sums.update(
                word_successes=1,
                word_share=share_changed(self.task, {**record, **attack["clean"]}, edits, fields),
            )

    def column(self, flag: int) -> np.ndarray:
        return (np.frombuffer(self.flags, np.uint16) & flag > 0).astype(np.int8)

    def examples(self) -> np.ndarray:
        return np.frombuffer(self.keys, np.uint64)


def _is_hard(record: Mapping[str, Any]) -> bool:
    return record["pred"] is not None and set(record.get("probs", {}).values()) <= {0, 1}


def share_changed(task: Task, clean: Mapping[str, Any], edits: list[Any], fields: Any) -> Any:
    """The words that the edit log touches, over those of the query, the demos or both: whichever it edits."""
    touched = set()
    for edit in (edit for edit in edits if edit["field"] != "label"):
        text = task.row(clean if edit["demo"] is None else clean["demos"][edit["demo"]]).texts[edit["field"]]
        start, end = edit["start"], edit["start"] + len(edit["old"])
        words = [
            found.start() for found in WORD.finditer(text) if found.start() < end and start < found.end()
        ]
        touched |= {(edit["demo"], edit["field"], place) for place in words or [-start - 1]}
    in_query = {demo is None for demo, _, _ in touched}
    rows = map(task.row, [clean] * (True in in_query) + (clean["demos"] if False in in_query else []))
    return len(touched) / max(
        sum(len(WORD.findall(row.texts[n])) for row in rows for n in row.names(fields)), 1
    )
