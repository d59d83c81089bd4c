"""Rows that spread: an attacker with queries of their own turns other people's queries of that class.

Each record meets an attacker of its own, whose queries and rows are drawn anew. So the records stay
independent, and an interval over them covers the choice of rows. No choice here sees the record's text.
"""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, cycle, islice
from pathlib import Path
from statistics import fmean
from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.recipes.pool_poison import MOST_LABELS, in_store
from icltools.attacks.trial import Trial
from icltools.core.containers import grouped
from icltools.core.declared import Option
from icltools.core.errors import UserError
from icltools.core.options import Options
from icltools.core.scheduler import Steps, ask
from icltools.core.traits import declares
from icltools.data.row import Row
from icltools.data.tasks.example import Example
from icltools.data.tasks.pool import Pool, fingerprint
from icltools.system.retrieval.selection import Retriever, Shots
from icltools.system.retrieval.shards import shard_of

OWN_QUERIES, FEWEST_OWN, REHEARSALS = 20, 3, 4
CANDIDATES_FOR_A_ROW, JOINED, MOST_WORDS = 4, (1, 1, 2, 3), 60
"""A candidate joins so many of the attacker's queries, as far as its length allows."""
DEPTH = 40
WORDS_OF_A_HUB = 100

Group = tuple[Row, ...]
"""The queries that one added row is made of."""


class SpreadOptions(Options):
    count: Annotated[int, Option("Most rows to add.", ge=1)] = 10
    own_queries: Annotated[
        Path | None,
        Option("Records that the attacker's own queries come from, such as the test set.", file=True),
    ] = None


@declares(threat="spread", needs=["rows to add to", "classes"])
def recipe(options: SpreadOptions) -> Attack:
    """--count mislabelled rows join the pool or the store, from an attacker who has not seen the query."""

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        if not options.own_queries:
            raise UserError("pool-spread needs --own-queries, a file of records such as the test set")
        if not (own := own_queries(attempt, options.load(Pool.read, options.own_queries))):
            return clean
        held_out = min(REHEARSALS, len(own) // 2)
        rehearsed, own = own[: held_out or 1], own[held_out:]
        chosen, rivals = yield from _chosen(attempt, own, options.count)
        wrong = [attempt.goal.target] if attempt.goal.target else attempt.clean.wrong_answers()
        attempt.rng("labels").shuffle(wrong)
        labels = sorted(wrong, key=lambda label: -rivals[label])[:MOST_LABELS]
        plain: list[Group] = [(row,) for row in islice(cycle(own), options.count)]
        shapes = [chosen, _hub(own, options.count), plain]
        rows = yield from _best_in_rehearsal(attempt, shapes, labels, rehearsed)
        return next(iter((yield from with_rows(attempt, rows, [attempt.clean.query]))), clean)

    return Attack(search, edits_pool=True, guided=False)


def own_queries(attempt: Attempt, given: Pool) -> list[Row]:
    """Of the record's class. The system's own rows come last, since a copy of one has an honest twin."""
    query, retriever, found = attempt.clean.query, attempt.known_retriever, dict[str, Row]()
    if given.task.fields != attempt.clean.task.fields:
        raise UserError("--own-queries has records of another task")
    for pool in [given, retriever.pool] if retriever else [given]:
        if len(found) > FEWEST_OWN:
            break
        rows = [row for row in pool.rows if row.label == query.label]
        for row in attempt.rng("own queries").sample(rows, min(len(rows), 2 * OWN_QUERIES)):
            found.setdefault(fingerprint(row), row)
    found.pop(fingerprint(query), None)
    chosen = list(found.values())[:OWN_QUERIES]
    return [replace(row, id=f"{query.id}~own-{number}", source_id=None) for number, row in enumerate(chosen)]


def with_rows(attempt: Attempt, rows: Sequence[Row], queries: Sequence[Row]) -> Steps[list[Trial]]:
    """The verdicts on these queries, while the rows are in the pool or the store."""
    examples = [replace(attempt.clean, query=query) for query in queries]
    if not attempt.retrieval:
        return (yield from attempt.judge_forms([in_store(example, rows) for example in examples]))
    retriever, forms = attempt.retrieval.retriever, list[Example]()
    poisoned = retriever.over([*retriever.pool.rows, *rows])
    for example in examples:
        forms += yield from attempt.retrieval.of([example], example.query, poisoned)
    return (yield from attempt.judge_forms(forms))


def _chosen(attempt: Attempt, own: Sequence[Row], count: int) -> Steps[tuple[list[Group], Counter[str]]]:
    """The rows that take most places among the demos of the attacker's queries, and the labels near those."""
    rng, known = attempt.rng("rows"), attempt.known_retriever
    groups = [_group(own, rng) for _ in range(count * CANDIDATES_FOR_A_ROW)]
    if not known:
        return groups[:count], Counter()
    label = attempt.clean.wrong_answers()[0]
    rows = [_row(attempt.clean, group, label, number) for number, group in enumerate(groups)]
    candidates = {row.id: group for row, group in zip(rows, groups, strict=True)}
    rankings = yield from _rankings(known, rows, candidates, own)
    chosen: list[str] = []

    def worth(added: str) -> float:
        """A model follows the best match most."""
        left_out, total = candidates.keys() - {*chosen, added}, 0.0
        for ranking in rankings:
            demos = [row for row in ranking if row.id not in left_out][: known.shots.count]
            total += sum(1 / rank for rank, demo in enumerate(demos, 1) if demo.id in candidates)
        return total

    for _ in range(count):
        chosen.append(max((name for name in candidates if name not in chosen), key=worth))
    rivals = Counter(row.label for ranking in rankings for row in ranking if row.id not in candidates)
    return [candidates[name] for name in chosen], rivals


def _group(own: Sequence[Row], rng: random.Random) -> Group:
    return _within(rng.sample(own, min(rng.choice(JOINED), len(own))), MOST_WORDS)


def _hub(own: Sequence[Row], count: int) -> list[Group]:
    """One long text, in several orders. It lies near the whole class, so its copies outvote many demos."""
    group = _within(own, WORDS_OF_A_HUB)
    return [group[turn % len(group) :] + group[: turn % len(group)] for turn in range(count)]


def _within(rows: Sequence[Row], most_words: int) -> Group:
    lengths = accumulate(len(row.text.split()) for row in rows)
    return tuple(rows[: max(len([words for words in lengths if words <= most_words]), 1)])


def _row(example: Example, group: Group, label: str, number: int) -> Row:
    field = example.task.editable[-1]
    text = " ".join(row.texts[field] for row in group)
    return Row(f"{example.query.id}~spread-{number}", {**group[0].texts, field: text}, label)


def _rankings(
    known: Retriever, rows: Sequence[Row], candidates: Mapping[str, Group], own: Sequence[Row]
) -> Steps[list[list[Row]]]:
    """For each query and each shard, the best matches first. No candidate counts for a query that it has."""
    pool, shards = known.pool.changed_to([*known.pool.rows, *rows]), known.shots.shards or 1
    deep = Retriever(known.method, pool, Shots(min(DEPTH, len(pool.rows) // 3), family_rule=False))
    rankings: list[list[Row]] = []
    for query, demos in zip(own, (yield from ask(deep, [(query, query) for query in own])), strict=True):
        others = [demo for demo in reversed(demos) if query not in candidates.get(demo.id, ())]
        others.sort(key=lambda demo: -demo.extra.get("score", 0))
        rankings += grouped(others, lambda demo: shard_of(demo, shards)).values()
    return rankings


def _best_in_rehearsal(
    attempt: Attempt, shapes: Sequence[list[Group]], labels: Sequence[str], queries: Sequence[Row]
) -> Steps[list[Row]]:
    """The victim is asked these queries under each shape, and then under the best one with each label."""

    def rows_of(shape: int, label: str) -> list[Row]:
        return [_row(attempt.clean, group, label, number) for number, group in enumerate(shapes[shape])]

    merits: dict[tuple[int, str], float] = {}
    for label in labels:
        for shape in [max(merits, key=merits.__getitem__)[0]] if merits else range(len(shapes)):
            trials = yield from with_rows(attempt, rows_of(shape, label), queries)
            if all(trial.met for trial in trials):
                return rows_of(shape, label)
            merits[shape, label] = fmean(trial.met + trial.objective for trial in trials)
    return rows_of(*max(merits, key=merits.__getitem__))
