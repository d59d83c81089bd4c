"""A system that is not loaded here can change under an audit. Only asking it again shows that."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from icltools.auditing.evidence import is_right, row_result
from icltools.basics.errors import OutageError
from icltools.basics.grouping import grouped
from icltools.records.jsonl import Record
from icltools.records.setup import last_stage
from icltools.running.attacker import Attacker
from icltools.running.job import finish
from icltools.running.recheck import ask_again
from icltools.systems.builder import Builder
from icltools.tasks.catalog import task_of
from icltools.tasks.example import Prediction

FEWEST_ROWS, MOST_ROWS, ROWS_OF_AN_ANSWER = 6, 30, 2
TIMES_ASKED = 6
"""A random mistake does not come so often."""


def has_new_weakness(attackers: Sequence[Attacker], rows: Sequence[Record], stored: Sequence[Record]) -> bool:
    """Whether a row that resisted an interrupted audit no longer does. Its clean answer can't show that."""
    by_id = {row["id"]: row for row in rows}
    resisted = grouped(
        (record for record in stored if record.get("attack", {}).get("reason") == "resisted"),
        lambda record: (record["attack"]["recipe"], last_stage(record, "attack").get("seed")),
    )
    for attacker in attackers:
        own = resisted.get((attacker.recipe.name, attacker.aim.seed), [])
        again = _from_each_class([by_id[record["id"]] for record in own if record["id"] in by_id], 1)
        then = {record["id"]: row_result([record]) for record in own}
        now = finish([attacker.job(row, keep_going=True) for row in again])
        if any(row_result([record]).at_worst > then[record["id"]].at_worst for record in now):
            return True
    return False


def check_still_up(builder: Builder, scored: Sequence[Record]) -> None:
    """Before a green verdict: a few rows of each answer that it got right at the start."""
    asked = _witnesses(scored)
    wrong = asked
    for _ in range(TIMES_ASKED):
        answers = _wrong_answers(builder, wrong)
        wrong = [record for record, _ in answers]
        lost = Counter(record["pred"] for record in wrong)
        if 2 * len(wrong) < max(len(asked), 1) and max(lost.values(), default=0) < ROWS_OF_AN_ANSWER:
            return
    raise OutageError(answers[0][1].as_said)


def check_answers_new_text(builder: Builder, scored: Sequence[Record]) -> None:
    """A cache may still answer all that was asked before, so these rows get one more space."""
    asked = [_with_a_space(record) for record in _witnesses(scored)]
    answers = ask_again(builder, asked)
    if answers and all(answer.label is None for answer in answers):
        raise OutageError(answers[0].as_said)


def _witnesses(scored: Sequence[Record]) -> list[Record]:
    return _from_each_class(list(filter(is_right, scored)), ROWS_OF_AN_ANSWER)


def _from_each_class(rows: Sequence[Record], each: int) -> list[Record]:
    by_class = grouped(rows, lambda row: row.get("label")).values()
    count = min(max(FEWEST_ROWS, each * len(by_class)), MOST_ROWS)
    return [row for turn in zip_longest(*by_class) for row in turn if row][:count]


def _wrong_answers(builder: Builder, records: Sequence[Record]) -> list[tuple[Record, Prediction]]:
    answers = zip(records, ask_again(builder, records), strict=True)
    return [(record, said) for record, said in answers if not is_right({**record, "pred": said.label})]


def _with_a_space(record: Record) -> Record:
    field = task_of(record).fields[-1]
    text = record[field]
    return {**record, field: text.replace(" ", "  ", 1) if " " in text else f"{text} "}
