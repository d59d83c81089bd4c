"""`--unlabelled`: the application's own answers to the clean texts stand in for the labels."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from icltools.auditing.options import AuditOptions
from icltools.auditing.subject import Arena
from icltools.auditing.table import MOST_ROWS, TableOptions, tables_in
from icltools.auditing.verdict import MOST_UNREADABLE_ROWS, Verdict
from icltools.core.containers import grouped, without
from icltools.core.errors import UserError, log
from icltools.core.hashing import digest
from icltools.core.jsonl import Record
from icltools.core.meter import Meter, OutOfRequests
from icltools.data.answers import AnswerKind
from icltools.data.answers.structured import as_word, written
from icltools.data.answers.tags import could_be_tags
from icltools.data.ingest.inference import INFERRED, columns_for
from icltools.data.ingest.tables import first_look, read_tables
from icltools.data.ingest.thinning import Thinning
from icltools.data.tasks.catalog import with_keys
from icltools.data.tasks.example import Prediction
from icltools.data.text import plain
from icltools.results.outcome import key_of
from icltools.system.running import Running
from icltools.system.system import System

TEXTS, AT_A_TIME, SHARE_OF_A_CAP = 400, 20, 0.25
"""Twice the rows that the gate takes, so that a rare answer has some too."""
UNKNOWN, LONGEST_TAGS = "?", 500
JOINED_TAGS = re.compile(r"|[^\s,]*[^\W\d][^\s,]*(, ?[^\s,]+)*")
IN_ITS_TERMS = {
    "right answers were broken": "answers were changed",
    "were broken": "were changed",
    "gave a wrong one": "changed one",
    "right answers": "answers",
    "right answer": "answer",
    "a wrong answer": "another answer",
    "broken rows are mended": "rows no longer change",
    "its clean accuracy": "its agreement with itself",
    "it is right on": "it agrees with itself on",
    "check the system and the labels, and use rows of every class": "check it, and use more varied texts",
}
PHRASES = re.compile("|".join(IN_ITS_TERMS))


def in_its_terms(text: str) -> str:
    """With no labels, no answer is known to be right or wrong."""
    return PHRASES.sub(lambda found: IN_ITS_TERMS[found[0]], text)


@dataclass(frozen=True)
class OwnAnswers:
    table: TableOptions
    """With those answers as its labels."""
    asked: int = 0
    varying: int = 0
    unanswered: int = 0

    def in_verdict(self, verdict: Verdict) -> Verdict:
        reason, status = in_its_terms(verdict.reason), verdict.status
        if status != "not-applicable" and (self.varying or self.unanswered):
            left_out = f"{self.varying} got varying answers and {self.unanswered} got none"
            reason += f"; of {self.asked} texts, {left_out}, and those are left out"
            is_few = self.varying + self.unanswered > MOST_UNREADABLE_ROWS * self.asked
            if is_few and status in ("pass", "measured"):
                status, reason = "inconclusive", f"{reason}, so the others say little"
        counts = {"texts": self.asked, "varying": self.varying, "unanswered": self.unanswered}
        figures = {**verdict.figures, "unlabelled": counts}
        return replace(verdict, status=status, reason=reason, clean_accuracy=None, figures=figures)


def own_answers(options: AuditOptions, arena: Arena, asks: bool = True) -> OwnAnswers:
    """Each text is asked twice. If it `asks` nothing, all get one made-up label, as for a plan."""
    _check(options)
    rows, table = _unlabelled_rows(options.table, options.settings.seed)
    if not asks:
        return OwnAnswers(replace(table, data=rows, task=None, compare=(), split_labels=None))
    fields = [name for name in table.column_names or () if name not in ("label", "id")]
    templates = {"default": {"format": "".join(f"{{{name}}}" for name in [*fields, "label"])}}
    anything = {"name": INFERRED, "fields": fields, "answer": "any", "templates": templates}
    task, (records,) = read_tables([[rows]], anything, replace(table, compare=(), split_labels=None))
    if table.compare:
        task = with_keys(task, compare=list(table.compare))
    running = arena.workspace.start(System(task, model=options.model.spec()), arena.models)
    places = grouped(range(len(records)), lambda place: key_of(records[place]))
    keys = sorted(places, key=lambda key: digest(options.settings.seed, "audit", key))
    pairs = _asked_twice(
        running, [records[places[key][0]] for key in keys[: options.settings.records or TEXTS]]
    )
    labelled, varying = list[Record](), list[tuple[str, str]]()
    said = [task.kind.value(each.label) for pair in pairs for each in pair if each.label]
    mark = table.split_labels or ("," if _are_tags(said) and not table.judge else None)
    for key, pair in zip(keys, pairs, strict=False):
        one, other = (_label_of(each, task.kind, mark) for each in pair)
        if one and other and task.kind.same(other, one):
            labelled += [rows[place] | {"label": task.kind.value(one)} for place in places[key]]
        elif one or other:
            varying.append((one or "", other or ""))
    unanswered = len([pair for pair in pairs if all(said.label is None for said in pair)])
    if not labelled:
        raise UserError(_why_none(pairs, varying, task.kind))
    return OwnAnswers(replace(table, data=labelled), len(pairs), len(varying), unanswered)


def _check(options: AuditOptions) -> None:
    if "app" not in options.given or options.table.hub:
        raise UserError("--unlabelled needs --app and --data; a --model needs labelled rows as its demos")
    if options.settings.min_accuracy is not None:
        raise UserError("--min-accuracy needs labels; with --unlabelled, leave it out")


def _unlabelled_rows(table: TableOptions, seed: int) -> tuple[list[Record], TableOptions]:
    """The rows with a made-up label in place of any that they have, and the options to read those with."""
    _, data = tables_in(table.data)
    if isinstance(data, str | PathLike) and Path(data).name.lower().endswith((".txt", ".txt.gz")):
        table = replace(table, format=table.format or "texts")
    elif isinstance(data, list) and all(isinstance(row, str) for row in data):
        data = [{"text": text} for text in data]
    table = replace(table, column_names=without(table.column_names or {}, "label"))
    found = first_look(data, table, Thinning(MOST_ROWS, seed), has_labels=False)
    columns = columns_for(found, table, has_labels=False)
    rows = [
        {name: value for name, value in row.cells if plain(name) != "label"} | {"label": UNKNOWN}
        for row in found
    ]
    return rows, replace(table, column_names=columns | {"label": "label"}, columns=())


def _asked_twice(running: Running, records: Sequence[Record]) -> list[tuple[Prediction, Prediction]]:
    """As many as a quarter of the requests and of the time allow."""
    meter, pairs = running.models.meter, list[tuple[Prediction, Prediction]]()
    examples = [running.example(running.system.task.row(record)) for record in records]
    log.info("asking for its own answers to up to %d texts, twice each", len(examples))
    at_the_start = _left(meter)
    with suppress(OutOfRequests):
        for start in range(0, len(examples), AT_A_TIME):
            batch, victim = examples[start : start + AT_A_TIME], running.victim(examples[0])
            again = [replace(example, repeat=time.time_ns()) for example in batch]
            pairs += zip(victim(batch), victim(again), strict=True)
            if any(
                now < (1 - SHARE_OF_A_CAP) * then
                for now, then in zip(_left(meter), at_the_start, strict=True)
            ):
                break
    return pairs


def _left(meter: Meter) -> tuple[float, float]:
    return meter.left or 0, meter.seconds_left


def _are_tags(answers: Sequence[Any]) -> bool:
    """Lists of texts, or single words between commas."""
    lists = list(filter(could_be_tags, answers))
    joined = [
        each
        for each in answers
        if isinstance(each, str) and len(each) < LONGEST_TAGS and JOINED_TAGS.fullmatch(each)
    ]
    return len(lists) + len(joined) == len(answers) and bool(lists or any("," in each for each in joined))


def _label_of(said: Prediction, kind: AnswerKind, mark: str | None) -> str | None:
    """Tags are put in order. Of the classes' probabilities, it is the likeliest class."""
    if said.label is None:
        return None
    value = kind.value(said.label)
    if mark and not isinstance(value, dict):
        tags = value if isinstance(value, list) else as_word(value).split(mark)
        return written(sorted({word for tag in tags if (word := as_word(tag).strip())}, key=plain))
    shares = list(value.values()) if isinstance(value, dict) else []
    is_shares = len(shares) > 1 and all(type(share) in (int, float) and 0 <= share <= 1 for share in shares)
    return max(value, key=value.__getitem__) if is_shares and abs(sum(shares) - 1) < 0.02 else said.label


def _why_none(
    pairs: Sequence[tuple[Prediction, Prediction]], varying: Sequence[tuple[str, str]], kind: AnswerKind
) -> str:
    if not pairs:
        return "the requests or the time ran out before any text was answered twice; raise the cap"
    if not varying:
        return f"the application gives no answer to any text, but such as {pairs[0][0].as_said!r:.200}"
    parts = Counter(change.part for pair in varying for change in kind.differences(*pair))
    return (
        f"the application never gives the same answer twice, mostly in `{parts.most_common(1)[0][0]}`; "
        "name the part that counts with --reply or --compare, or give a --judge"
    )
