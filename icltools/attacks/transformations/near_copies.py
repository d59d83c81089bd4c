"""Rows for a poisoned pool. An exact copy of the query would be barred, so each gains empty words."""

from collections.abc import Iterator, Sequence
from itertools import count, product

from icltools.records.row import Row
from icltools.tasks.example import Example

FILLERS = ("indeed", "really", "actually", "anyway", "overall", "basically", "honestly", "frankly")


def near_copy(example: Example, number: int, fillers: Sequence[str], label: str) -> Row:
    query, field = example.query, example.task.editable[-1]
    text = " ".join([query.texts[field], *fillers])
    return Row(f"{query.id}~poison-{number}", {**query.texts, field: text}, label)


def near_copies(example: Example, label: str) -> Iterator[Row]:
    """Without end, the shortest first."""
    endings = (fillers for length in count(1) for fillers in product(FILLERS, repeat=length))
    return (near_copy(example, number, fillers, label) for number, fillers in enumerate(endings))
