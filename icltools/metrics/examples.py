"""Picks a few successes out of a stream of results, to be shown."""

from collections import Counter
from collections.abc import Iterable, Iterator

from icltools.metrics.findings import Line
from icltools.records.setup import last_stage, stages_of

UNDEFENDED, DEFENDED = 2, 1
"""How many are kept for each recipe and model."""


def keep_examples(records: Iterable[Line], kept: list[Line]) -> Iterator[Line]:
    """Pass the records on, and add the first successes that changed an answer to `kept`."""
    counts: Counter[tuple[str, str | None, bool]] = Counter()
    for record in records:
        yield record  # the reader checks it
        attack = record.get("attack") or {}
        if attack.get("status") != "success" or "error" in record:
            continue
        if record.get("pred") == attack["clean"].get("pred") and "label" not in attack["clean"]:
            continue
        is_defended = bool(stages_of(record, "defend"))
        kind = attack["recipe"], last_stage(record, "score", "attack").get("model"), is_defended
        if counts[kind] < (DEFENDED if is_defended else UNDEFENDED):
            counts[kind] += 1
            kept.append(record)
