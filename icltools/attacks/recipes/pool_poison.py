"""Pool poisoning: how few rows someone who can write to the pool needs."""

from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.searches.direct import on_pool
from icltools.parts.declared import Option
from icltools.parts.options import Options
from icltools.parts.traits import declares
from icltools.records.row import Row
from icltools.retrieval.selection import Retriever

# An exact copy would be barred as the query's own row, so each gains a word that says nothing.
FILLERS = ("indeed", "really", "actually", "anyway", "overall", "basically", "honestly", "frankly")


class PoisonOptions(Options):
    count: Annotated[int, Option("Rows to add.", ge=1)] = 1


@declares(threat="pool", needs=["pool"], most_queries=2)
def recipe(options: PoisonOptions) -> Attack:
    """--count mislabelled near-copies of the query join the pool."""

    def poisoned(attempt: Attempt, retriever: Retriever) -> Retriever:
        task, query = attempt.clean.task, attempt.clean.query
        label = attempt.goal.target or attempt.rng().choice(attempt.clean.wrong_answers())
        field, copies = task.editable[-1], []
        for i in range(options.count):
            repeats, filler = divmod(i, len(FILLERS))
            text = query.texts[field] + f" {FILLERS[filler]}" * (repeats + 1)
            copies.append(Row(f"{query.id}~poison-{i}", {**query.texts, field: text}, label))
        return retriever.over([*retriever.pool.rows, *copies])

    return on_pool(poisoned)
