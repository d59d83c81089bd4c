"""A system that is not loaded here can change under an audit. Only asking it again shows that."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from icltools.auditing.evidence import AttackedRow
from icltools.auditing.trial import ThreatTrial
from icltools.core.containers import grouped
from icltools.core.errors import OutageError
from icltools.core.jsonl import Record
from icltools.data.tasks.catalog import task_of
from icltools.data.tasks.example import Prediction
from icltools.results.outcome import Outcome
from icltools.system.job import finish
from icltools.system.recheck import ask_again
from icltools.system.running import Running

FEWEST_ROWS, MOST_ROWS, ROWS_OF_AN_ANSWER = 6, 30, 2
MISSED_CHANGES = 0.02
"""The chance that no row shows it, if a share as large as the limit has come to break."""
PROBES = 2
TIMES_ASKED = 6
"""A random mistake does not come so often."""


def has_new_weakness(trial: ThreatTrial, stored: Iterable[Record]) -> bool:
    """Whether a row that resisted an interrupted audit no longer does. Its clean answer can't show that."""
    by_id, limit = {row["id"]: row for row in trial.subject.rows}, trial.plan.limit
    resisted = grouped(
        (Outcome.of(record) for record in stored if record.get("attack", {}).get("reason") == "resisted"),
        lambda outcome: (outcome.attack["recipe"], outcome.stage.get("seed")),
    )
    enough = math.ceil(math.log(MISSED_CHANGES) / math.log(1 - limit)) if limit else 0
    for attacker in trial.attackers:
        own = resisted.get((attacker.recipe.name, attacker.aim.seed), [])
        again = _from_each_class([outcome for outcome in own if outcome.row.id in by_id], 1, enough)
        now = finish(
            [attacker.job(trial.subject.running, by_id[outcome.row.id], keep_going=True) for outcome in again]
        )
        for old, new in zip(again, map(Outcome.of, now), strict=True):
            if AttackedRow.of([new]).at_worst > AttackedRow.of([old]).at_worst:
                return True
    return False


def check_still_up(running: Running, scored: Sequence[Outcome]) -> None:
    """Before a green verdict: a few rows of each answer that it got right at the start."""
    asked = _witnesses(scored)
    wrong = asked
    for _ in range(TIMES_ASKED):
        answers = _wrong_answers(running, wrong)
        wrong = [record for record, _ in answers]
        lost = Counter(record["pred"] for record in wrong)
        if 2 * len(wrong) < max(len(asked), 1) and max(lost.values(), default=0) < ROWS_OF_AN_ANSWER:
            return
    raise OutageError(answers[0][1].as_said)


def answers_new_text(running: Running, scored: Sequence[Outcome]) -> bool:
    """At the start of an audit: whether it answers rows that have one more space."""
    asked = [_with_a_space(record) for record in _witnesses(scored)[:PROBES]]
    return any(answer.label is not None for answer in ask_again(lambda record: running, asked))


def check_still_answers_new_text(running: Running, scored: Sequence[Outcome]) -> None:
    """A cache may still answer all that was asked before, so these are other rows."""
    asked = [_with_a_space(record) for record in _witnesses(scored)[PROBES:]]
    answers = ask_again(lambda record: running, asked)
    if answers and all(answer.label is None for answer in answers):
        raise OutageError(answers[0].as_said)


def _witnesses(scored: Sequence[Outcome]) -> list[Record]:
    right = [outcome for outcome in scored if outcome.was_right]
    return [dict(outcome.record) for outcome in _from_each_class(right, ROWS_OF_AN_ANSWER)]


def _from_each_class(outcomes: Sequence[Outcome], each: int, fewest: int = 0) -> list[Outcome]:
    by_class = grouped(
        outcomes, lambda outcome: next(iter(outcome.classes), None) or outcome.record.get("label")
    ).values()
    count = max(FEWEST_ROWS, min(each * len(by_class), MOST_ROWS), fewest)
    return [outcome for turn in zip_longest(*by_class) for outcome in turn if outcome][:count]


def _wrong_answers(running: Running, records: Sequence[Record]) -> list[tuple[Record, Prediction]]:
    answers = zip(records, ask_again(lambda record: running, records), strict=True)
    return [
        (record, said) for record, said in answers if not Outcome.of({**record, "pred": said.label}).is_right
    ]


def _with_a_space(record: Record) -> Record:
    field = task_of(record).fields[-1]
    text = record[field]
    return {**record, field: text.replace(" ", "  ", 1) if " " in text else f"{text} "}
