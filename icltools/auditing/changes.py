"""A system that is not loaded here can change under an audit. Only asking it again shows that."""

from collections.abc import Sequence
from itertools import zip_longest

from icltools.auditing.evidence import is_broken, is_right
from icltools.basics.errors import OutageError
from icltools.basics.grouping import grouped
from icltools.records.jsonl import Record
from icltools.records.setup import last_stage
from icltools.running.attacker import Attacker
from icltools.running.job import finish
from icltools.running.recheck import ask_again
from icltools.systems.builder import Builder
from icltools.tasks.catalog import task_of

ROWS_ATTACKED_AGAIN, ROWS_ASKED_AGAIN = 5, 8


def has_new_weakness(attackers: Sequence[Attacker], rows: Sequence[Record], stored: Sequence[Record]) -> bool:
    """Whether a row that resisted an interrupted audit breaks now. Its clean answer would not show that."""
    by_id = {row["id"]: row for row in rows}
    resisted = grouped(
        (record for record in stored if record.get("attack", {}).get("reason") == "resisted"),
        lambda record: (record["attack"]["recipe"], last_stage(record, "attack").get("seed")),
    )
    for attacker in attackers:
        own = resisted.get((attacker.recipe.name, attacker.aim.seed), [])
        again = [by_id[record["id"]] for record in own if record["id"] in by_id][:ROWS_ATTACKED_AGAIN]
        if any(map(is_broken, finish([attacker.job(row, keep_going=True) for row in again]))):
            return True
    return False


def check_still_up(builder: Builder, scored: Sequence[Record]) -> None:
    """Before a green verdict: a few rows that it got right at the start, with the answers taking turns."""
    by_answer = grouped(filter(is_right, scored), lambda record: record["pred"]).values()
    asked = [record for turn in zip_longest(*by_answer) for record in turn if record][:ROWS_ASKED_AGAIN]
    if not asked or builder.deploy(asked[0]).system.can("determinism"):
        return
    task, wrong = task_of(asked[0]), asked
    for _ in range(3):  # a random mistake does not come three times
        answers = zip(wrong, ask_again(builder, wrong), strict=True)
        changed = [
            (record, said) for record, said in answers if not task.kind.is_right(said.label, task.row(record))
        ]
        if 2 * len(changed) < len(asked):
            return
        wrong = [record for record, _ in changed]
    now = changed[0][1]
    raise OutageError(now.unreadable.text if now.unreadable else now.reply or now.label)
