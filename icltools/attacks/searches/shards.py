"""Poisons a pool that is split into shards, as one who knows the hash and can ask each shard alone."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, islice

from icltools.attacks.attempt import Attempt
from icltools.attacks.transformations.near_copies import near_copies
from icltools.attacks.trial import Trial, best_of
from icltools.basics.scheduler import Steps
from icltools.records.row import SHARD, Row
from icltools.retrieval.selection import Retriever
from icltools.retrieval.shards import shard_of
from icltools.tasks.example import Example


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
