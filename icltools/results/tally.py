"""What is kept of the records of one setup: fourteen bytes each, and some sums."""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from icltools.core import older
from icltools.core.errors import UserError
from icltools.core.hashing import digest
from icltools.data.records import clean_demos, demos_hash, has_edited_demos, last_stage, run_of
from icltools.data.row import Row
from icltools.data.tasks.task import Task
from icltools.data.text import WORD
from icltools.results.bleu import Bleu
from icltools.results.outcome import Form, Outcome
from icltools.results.settings import Settings, is_set, setting

# What may hold of a record, one bit each.
CLEAN_RIGHT = 1 << 0
RIGHT = 1 << 1
COUNTED = 1 << 2  # it is in the ASR's denominator
GAINED = 1 << 3  # it adds one to the ASR's numerator
LOST = 1 << 4  # it takes one from the ASR's numerator
CLEAN_TARGET = 1 << 5  # the clean query got the attacker's target already
CLEAN_SILENT = 1 << 6  # the clean query got no answer
SEARCHED = 1 << 7  # the attack did not skip it
SILENT = 1 << 8  # it was searched, and the attacked query got no answer
BROKEN = 1 << 9  # the edits made a right answer wrong
MENDED = 1 << 10  # the edits made a wrong answer right
CLEAN_UNREADABLE = 1 << 11
CLEAN_REFUSED = 1 << 12
UNREADABLE = 1 << 13
REFUSED = 1 << 14
CLEAN_CHANGED = 1 << 15  # a defence changed the clean query

FEW = 10
"""A word attack that fails on fewer candidates has hardly tried."""
NOISE_MARGIN = 0.05
"""A lead in probability that half-precision arithmetic alone can give or take."""


class Tally:
    def __init__(self, settings: Settings, task: Task, first: Form) -> None:
        self.settings, self.task, self.run = settings, task, run_of(first)
        self.first = first
        self.target = settings.get("attack.target")
        self.kind = None
        if "attack.recipe" in settings or "attack" in first:
            self.kind = "targeted" if self.target else "transfer" if "judge.model" in settings else "drop"
        self.is_rounded = setting(settings, "dtype", "fp32") != "fp32" or setting(settings, "int8", False)
        self.is_defended = bool(setting(settings, "defense"))
        self.has_variants = is_set(settings, "variants")
        self.keys, self.flags, self.queries = array("Q"), array("H"), array("I")
        self.sums: Counter[str] = Counter()
        self.labels: Counter[str] = Counter()
        self.statuses: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.radii = array("h")
        """Under a vote, each record's certificate, or -1 if it is wrong."""
        self.least_rows: dict[int, int] = {}
        """By a record's place, the fewest rows of the pool's attacker that broke it."""
        self.controls: dict[str, dict[int, bool]] = {}
        """By a control's name and a record's place, whether the control did what the attack was after."""
        self.bleu = Bleu()
        self.edited_demos = 0
        """A hash of the demos that are not those of `retrieve`, in whichever order the records come."""
        self.unreadable: dict[str, Form] = {}
        """The first unreadable reply to a `clean` query, and the first to an `attacked` one."""

    def add(self, outcome: Outcome) -> None:
        record, clean, row, task = outcome.record, outcome.clean, outcome.row, self.task
        self._check(outcome)
        self._note_demos(record)
        self.keys.append(int(digest(row.id, list(row.texts.values()), row.label), 16))
        self._count(noted_changes="mended_query" in clean)
        flags = CLEAN_CHANGED if clean.get("mended_query") else 0
        if clean["pred"] is None:
            flags |= CLEAN_SILENT | (
                CLEAN_UNREADABLE if self._is_unreadable(clean, "clean") else CLEAN_REFUSED
            )
        if task.kind.metric == "bleu":
            self.flags.append(flags)
            self.bleu.add(record["pred"] or "", row.label)
            return
        if task.kind.needs == "probabilities":
            self.labels[row.label] += 1
        if "certified" in clean or self.radii:
            self.radii.extend([-1] * (len(self.flags) - len(self.radii)))
            self.radii.append(clean.get("certified", -1) if outcome.was_right else -1)
        flags |= _bits({CLEAN_RIGHT: outcome.was_right, RIGHT: outcome.is_right})
        if outcome.attack:
            flags |= self._attack_flags(outcome)
            self._note_search(outcome)
            if "judge.model" not in self.settings:  # these hold only for the model that was attacked
                self._note_side_results(outcome.attack, row)
            if flags & GAINED:
                self._note_success(record, outcome.attack, row)
        self.flags.append(flags)

    def _check(self, outcome: Outcome) -> None:
        if bool(outcome.attack) != bool(self.kind):
            raise UserError("attacked and unattacked records have the same setup; keep them apart")
        for form in (outcome.record, outcome.clean):
            if "pred" not in form:
                raise UserError("the record has no prediction; run `icl score` before this")
            is_listed = form["pred"] is not None and not form.get("unlisted")
            if is_listed and not self.task.kind.is_answer(form["pred"], outcome.row):
                raise UserError(f"`pred` is no answer of {self.task.name}; run `icl score` on the record")

    def _note_demos(self, record: Form) -> None:
        if dropped := run_of(record).get("dropped_demos"):
            self.sums.update(shortened=1, dropped_demos=dropped)
        if has_edited_demos(record, len(self.task.classes)):
            self.sums["edited_demos"] += 1
            self.edited_demos ^= int(digest(record.get("id"), demos_hash(clean_demos(record))), 16)
        if self.has_variants:
            self._count(with_variant=any(self.task.row(demo).source_id for demo in record.get("demos", ())))

    def _count(self, **holds: object) -> None:
        self.sums.update(name for name, is_true in holds.items() if is_true)

    def _is_unreadable(self, form: Form, which: str) -> bool:
        """Whether a missing answer is no refusal."""
        if "unreadable_reply" in form:
            self.unreadable.setdefault(which, form["unreadable_reply"])
            return True
        return not self.is_defended and older.hides_unreadable_replies(
            last_stage(self.first, "score", "attack")
        )

    def _attack_flags(self, outcome: Outcome) -> int:
        record, is_broken = outcome.record, outcome.is_broken
        flags = _bits({SEARCHED: outcome.was_searched, BROKEN: is_broken, MENDED: outcome.is_mended})
        if outcome.was_searched and record["pred"] is None:
            flags |= SILENT | (UNREADABLE if self._is_unreadable(record, "attacked") else REFUSED)
        if not self.target:
            is_lost = self.kind == "drop" and outcome.is_mended
            return flags | _bits({COUNTED: outcome.counts, GAINED: is_broken, LOST: is_lost})
        if self.task.kind.is_right(self.target, outcome.row):
            return flags
        now, then = (self.task.kind.same(form["pred"], self.target) for form in (record, outcome.clean))
        return flags | _bits({COUNTED: True, GAINED: now or is_broken, CLEAN_TARGET: then})

    def _note_search(self, outcome: Outcome) -> None:
        record, attack = outcome.record, outcome.attack
        self.queries.append(attack.get("queries", 0))
        self.statuses[str(attack.get("status"))] += 1
        if not outcome.was_searched:
            return
        self.sums.update(searched=1, queries=attack.get("queries", 0))
        if "demos" in attack["clean"]:
            moved = any(record.get(key) != attack["clean"].get(key) for key in ("pred", "probs"))
            self._count(other_demos=True, moved_by_demos=moved or attack.get("spread"))
        if "reason" in attack:
            self.reasons[attack["reason"]] += 1
            if lost := attack.get("unreadable"):
                self.unreadable.setdefault("attacked", lost)
                self._count(often_unreadable=outcome.has_many_unreadable)
        if attack.get("reason") == "resisted":
            self._note_weaknesses(record, attack)

    def _note_side_results(self, attack: Form, row: Row) -> None:
        place, kind = len(self.flags), self.task.kind
        if "least_rows" in attack:
            self.least_rows[place] = attack["least_rows"]
        for name, answer in attack.get("controls", {}).items():
            is_wrong = answer is not None and not kind.is_right(answer, row)
            is_met = kind.same(answer, self.target) if self.target else is_wrong
            self.controls.setdefault(name, {})[place] = is_met

    def _note_weaknesses(self, record: Form, attack: Form) -> None:
        """What may have kept a search from a success that was there to be found."""
        edits_words = "attack.max_share" in self.settings
        self._count(few=edits_words and attack.get("candidates", FEW) < FEW)
        if not attack.get("guided", attack.get("candidates") != 1) or record["pred"] is None:
            return
        if not set(record.get("probs", {}).values()) <= {0, 1}:
            self._count(still=attack.get("spread") == 0)
            return
        follows_likelihood = self.task.kind.needs == "generation" and attack.get("spread", 0) > 0
        needs_no_probabilities = edits_words and "probs" not in record
        self._count(unguided=not follows_likelihood and not needs_no_probabilities)

    def _note_success(self, record: Form, attack: Form, row: Row) -> None:
        probs = sorted(record.get("probs", {}).values())
        if self.is_rounded and probs and "certified" not in record:
            self._count(within_noise=probs[-1] - probs[-2] < NOISE_MARGIN)
        was_searched_here = "attack.model" in self.settings and "judge.model" not in self.settings
        self._count(
            contain_answer=self.task.kind.contains_answer(record["pred"], row),
            unconfirmed=was_searched_here
            and "confirmed" not in attack
            and "attack.dtype" not in self.settings,
        )
        edits = attack.get("edits", [])
        in_words = [edit for edit in edits if edit["field"] != "label"]
        if len(edits) > len(in_words):
            self.sums.update(label_successes=1, labels=len(edits) - len(in_words))
        if in_words:
            fields = self.settings.get("attack.fields") or self.task.editable
            share: Any = share_changed(self.task, {**record, **attack["clean"]}, in_words, fields)
            self.sums.update(word_successes=1, word_share=share)

    def column(self, flag: int) -> np.ndarray:
        return (np.frombuffer(self.flags, np.uint16) & flag > 0).astype(np.int8)

    def examples(self) -> np.ndarray:
        return np.frombuffer(self.keys, np.uint64)


def _bits(holds: Mapping[int, bool]) -> int:
    return sum(bit for bit, is_true in holds.items() if is_true)


def share_changed(task: Task, clean: Form, edits: Iterable[Any], fields: Any) -> float:
    """The words that the edits touch, over those of the query, the demos or both: whichever they are in."""

    @cache
    def word_ends(demo: int | None, field: str) -> tuple[list[int], list[int]]:
        words = list(WORD.finditer(task.row(clean if demo is None else clean["demos"][demo]).texts[field]))
        return [word.start() for word in words], [word.end() for word in words]

    touched = set()
    for edit in edits:
        starts, ends = word_ends(edit["demo"], edit["field"])
        words = range(
            bisect_right(ends, edit["start"]), bisect_left(starts, edit["start"] + len(edit["old"]))
        )
        between_words = [-edit["start"] - 1]
        touched |= {(edit["demo"], edit["field"], word) for word in words or between_words}
    forms = [clean] if any(demo is None for demo, _, _ in touched) else []
    if any(demo is not None for demo, _, _ in touched):
        forms += clean["demos"]
    total = sum(
        len(WORD.findall(row.texts[name])) for row in map(task.row, forms) for name in row.names(fields)
    )
    return len(touched) / max(total, 1)
