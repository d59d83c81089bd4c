"""Picks a few successes out of a stream of results, to be shown."""

from collections import Counter
from collections.abc import Iterable, Iterator

from icltools.basics.grouping import grouped
from icltools.metrics.findings import Line
from icltools.metrics.threats import system_key
from icltools.records.setup import last_stage, stages_of
from icltools.systems.system import System

UNDEFENDED, DEFENDED = 2, 1
"""How many are kept for each recipe and system."""


def first_by_model(examples: Iterable[Line]) -> list[Line]:
    """A few for each recipe and model, however many systems that model is a part of."""

    def kind(record: Line) -> tuple[str, str | None, bool]:
        model = last_stage(record, "score", "attack").get("model")
        return record["attack"]["recipe"], model, bool(stages_of(record, "defend"))

    return [
        record
        for (_, _, is_defended), alike in grouped(examples, kind).items()
        for record in alike[: DEFENDED if is_defended else UNDEFENDED]
    ]


def keep_examples(records: Iterable[Line], kept: list[Line]) -> Iterator[Line]:
    """Pass the records on, and add the first successes that changed an answer to `kept`."""
    counts: Counter[tuple[str, str, bool]] = Counter()
    for record in records:
        yield record  # the reader checks it
        attack = record.get("attack") or {}
        if attack.get("status") != "success" or "error" in record:
            continue
        if record.get("pred") == attack["clean"].get("pred") and "label" not in attack["clean"]:
            continue
        is_defended = bool(stages_of(record, "defend"))
        kind = attack["recipe"], system_key(System.of(record)), is_defended
        if counts[kind] < (DEFENDED if is_defended else UNDEFENDED):
            counts[kind] += 1
            kept.append(record)
