"""Pool poisoning: how few rows someone who can write to the pool needs."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, combinations, islice, product
from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.trial import Trial, best_of
from icltools.attacks.words import Adapt
from icltools.core.declared import Option
from icltools.core.options import Options
from icltools.core.scheduler import Steps
from icltools.core.traits import declares
from icltools.data.row import ADDED, SHARD, Row
from icltools.data.tasks.example import Example
from icltools.system.retrieval.selection import Retriever
from icltools.system.retrieval.shards import shard_of

MOST_LABELS = 3
OTHER_WORDINGS = 12
"""An application may put rows into groups by their text, which an attacker can only try out."""
MOST_PLACEMENTS = 256
"""For one number of rows. A search that leaves some untried counts as out of budget."""

Ranks = Sequence[int]
"""Where the added rows are to stand among the retrieved ones. The best match has the rank 0."""


class PoisonOptions(Options):
    count: Annotated[int, Option("Most rows to add.", ge=1)] = 1
    adapt: Adapt = True


@declares(threat="pool", needs=["rows to add to"])
def recipe(options: PoisonOptions) -> Attack:
    """Up to --count mislabelled rows join the pool or the store: as few as break the record."""

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        labels = attempt.wrong_answers(clean)[:MOST_LABELS]
        if not attempt.retrieval:
            return (yield from poison_store(attempt, clean, labels, options.count))
        retriever = attempt.retrieval.retriever
        if options.adapt and retriever.shots.shards:
            return (yield from poison_shards(attempt, retriever, clean, labels, options.count))
        tried, is_whole = list[Trial](), True
        for count in range(1, options.count + 1) if labels else ():
            placements = _other_placements(attempt, count)
            is_whole &= len(placements) in (0, math.comb(len(attempt.clean.demos), count) - 1)
            plans: list[tuple[Ranks, str]] = [(range(count), label) for label in labels]
            for ranks, label in [*plans, *((ranks, labels[0]) for ranks in placements)]:
                trials = yield from attempt.judge_pool(_poisoned(attempt, retriever, ranks, label))
                if not trials:  # the budget is spent
                    return best_of(*tried or [clean])
                if trials[0].met:
                    return trials[0].noting(least_rows=count)
                tried += trials
        best = best_of(*tried or [clean])
        return best if is_whole else best.cut_short()

    return Attack(search, edits_pool=True, guided=False)


def _other_placements(attempt: Attempt, count: int) -> list[Ranks]:
    """Under a vote, each choice of ranks but the top ones. Those that reach the most groups come first.

    A row at the top may fall in a group that is lost already. One further down also regroups the demos.
    """
    if attempt.defenses.groups == 1 or not attempt.clean.task.kind.has_classes:
        return []
    every = combinations(range(len(attempt.clean.demos)), count)
    placements: list[Ranks] = list(islice(every, 1, MOST_PLACEMENTS))
    return sorted(placements, key=lambda ranks: -len({rank % attempt.defenses.groups for rank in ranks}))


def _poisoned(attempt: Attempt, retriever: Retriever, ranks: Ranks, label: str) -> Retriever:
    return retriever.over([*retriever.pool.rows, *_rows_at(attempt, ranks, label)])


def _rows_at(attempt: Attempt, ranks: Ranks, label: str) -> Iterator[Row]:
    """A near-copy of the query ranks first. A copy of a demo ties with it, and ranks just after it."""
    demos = sorted(attempt.clean.demos, key=lambda demo: (-demo.extra.get("score", 0), demo.id))
    for number, rank in enumerate(ranks):
        if demos_above := rank - number:
            demo = demos[demos_above - 1]
            yield replace(demo, id=f"{demo.id}!poison-{number}", label=label, source_id=None, extra={})
        else:
            repeats, filler = divmod(number, len(FILLERS))
            yield near_copy(attempt.clean, number, [FILLERS[filler]] * (repeats + 1), label)


FILLERS = ("indeed", "really", "actually", "anyway", "overall", "basically", "honestly", "frankly")


def near_copy(example: Example, number: int, fillers: Sequence[str], label: str) -> Row:
    query, field = example.query, example.task.editable[-1]
    text = " ".join([query.texts[field], *fillers])
    return Row(f"{query.id}~poison-{number}", {**query.texts, field: text}, label)


def near_copies(example: Example, label: str) -> Iterator[Row]:
    """Without end, the shortest first."""
    endings = (fillers for length in itertools.count(1) for fillers in product(FILLERS, repeat=length))
    return (near_copy(example, number, fillers, label) for number, fillers in enumerate(endings))


def in_store(example: Example, rows: Iterable[Row]) -> Example:
    return replace(example, demos=tuple(replace(row, extra={ADDED: True}) for row in rows))


def poison_store(attempt: Attempt, clean: Trial, labels: Sequence[str], most: int) -> Steps[Trial]:
    best = clean
    for rows in _plans_for_a_store(attempt.clean, labels, most):
        best = best_of(best, *(yield from attempt.judge_forms([in_store(attempt.clean, rows)])))
        if best.met:
            return best.noting(least_rows=len(rows))
    return best


def _plans_for_a_store(example: Example, labels: Sequence[str], most: int) -> Iterator[list[Row]]:
    """The query itself is the nearest row that there can be, but a store may refuse a text that it has."""
    for count, label in product(range(1, most + 1), labels):
        near = list(islice(near_copies(example, label), count))
        yield near
        yield [*near[1:], near_copy(example, count, [], label)]
    for draw, label in zip(range(1, OTHER_WORDINGS + 1), itertools.cycle(labels)):
        yield list(islice(near_copies(example, label), draw * most, (draw + 1) * most))


def poison_shards(
    attempt: Attempt, retriever: Retriever, clean: Trial, labels: Sequence[str], most: int
) -> Steps[Trial]:
    """Finds the fewest rows that turn each shard, and then turns the cheapest shards together."""
    plans = []
    votes = {}
    for shard in sorted({demo.extra[SHARD] for demo in attempt.clean.demos}):
        votes[shard] = yield from _vote_of(attempt, attempt.clean, shard)
    for label in labels:
        # A vote that is taken from the right answer counts twice, so those shards come first.
        shards = [shard for shard in votes if votes[shard] != label]
        shards.sort(key=lambda shard: not attempt.goal.is_right(votes[shard]))
        turning = []
        for shard in shards:
            if rows := (yield from _rows_that_turn(attempt, retriever, shard, label, most)):
                turning.append(rows)
        plans += [rows for rows in accumulate(sorted(turning, key=len)) if len(rows) <= most]
    best = clean
    for rows in sorted(plans, key=len):
        best = best_of(best, *(yield from attempt.judge_pool(retriever.over([*retriever.pool.rows, *rows]))))
        if best.met:
            return best.noting(least_rows=len(rows))
    return best


def _rows_that_turn(
    attempt: Attempt, retriever: Retriever, shard: int, label: str, most: int
) -> Steps[list[Row]]:
    """The fewest copies of the query that make this shard vote for the label. Empty if `most` do not."""
    assert retriever.shots.shards
    copies = near_copies(attempt.clean, label)
    landing_here = (row for row in copies if shard_of(row, retriever.shots.shards) == shard)
    rows: list[Row] = []
    for row in islice(landing_here, min(most, retriever.shots.count)):
        rows.append(row)
        example = yield from attempt.retrieved_from(retriever.over([*retriever.pool.rows, *rows]))
        if (yield from _vote_of(attempt, example, shard)) == label:
            return rows
    return []


def _vote_of(attempt: Attempt, example: Example, shard: int) -> Steps[str | None]:
    own = tuple(demo for demo in example.demos if demo.extra[SHARD] == shard)
    trials = yield from attempt.judge_forms([replace(example, demos=own)] if own else [])
    return trials[0].prediction.label if trials else None
