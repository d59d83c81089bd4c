"""Picks a few successes out of a stream of results, to be shown."""

from collections import Counter
from collections.abc import Iterable, Iterator

from icltools.metrics.findings import Line
from icltools.metrics.outcome import Outcome
from icltools.records.setup import last_stage, stages_of

UNDEFENDED, DEFENDED = 2, 1
"""How many are kept for each recipe and model."""


def keep_examples(records: Iterable[Line], kept: list[Line]) -> Iterator[Line]:
    """Pass the records on, and add the first that an attack broke to `kept`."""
    counts: Counter[tuple[str, str | None, bool]] = Counter()
    for record in records:
        yield record  # the reader checks it
        if "attack" in record and "error" not in record and Outcome.of(record).is_broken:
            is_defended = bool(stages_of(record, "defend"))
            kind = record["attack"]["recipe"], last_stage(record, "score", "attack").get("model"), is_defended
            counts[kind] += 1
            if counts[kind] <= (DEFENDED if is_defended else UNDEFENDED):
                kept.append(record)
