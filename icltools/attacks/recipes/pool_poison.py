"""Pool poisoning: how few rows someone who can write to the pool needs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice
from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.searches.shards import poison_shards
from icltools.attacks.transformations.near_copies import FILLERS, near_copy
from icltools.attacks.trial import Trial, best_of
from icltools.attacks.words import Adapt
from icltools.basics.scheduler import Steps
from icltools.parts.declared import Option
from icltools.parts.options import Options
from icltools.parts.traits import declares
from icltools.records.row import Row
from icltools.retrieval.selection import Retriever

MOST_LABELS = 3
MOST_PLACEMENTS = 256
"""For one number of rows. A search that leaves some untried counts as out of budget."""

Ranks = Sequence[int]
"""Where the added rows are to stand among the retrieved ones. The best match has the rank 0."""


class PoisonOptions(Options):
    count: Annotated[int, Option("Most rows to add.", ge=1)] = 1
    adapt: Adapt = True


@declares(threat="pool", needs=["pool"])
def recipe(options: PoisonOptions) -> Attack:
    """Up to --count mislabelled rows join the pool: as few as break the record."""

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        assert attempt.retrieval is not None
        retriever, labels = attempt.retrieval.retriever, attempt.wrong_answers(clean)[:MOST_LABELS]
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
