"""`defend`: names a defence in the records. `score` and `attack` apply it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from icltools import plugins
from icltools.errors import UserError, located
from icltools.pipeline import build_defense
from icltools.records.jsonl import Record, place_of
from icltools.records.setup import seed_for, stages_of, with_stage, without, without_predictions
from icltools.records.stop import unbroken
from icltools.stages.job import with_id


def defend(
    records: Iterable[Mapping[str, Any]], *, method: str, seed: int | None = None, **options: Any
) -> Iterator[Record]:
    """The records with the defence in their setup, and without their predictions."""
    if method == "dard":
        raise UserError("DARD changes the pool: run `icl augment-dard`, and retrieve from what it gives")
    stage = cache(lambda own_seed: build_defense(method, {**options, "seed": own_seed})[1])
    plugins.allow(method)
    stage(seed)  # a wrong option is no fault of the first record
    for record in unbroken(records):
        with located(place_of(record)):
            if any(earlier.get("method") == method for earlier in stages_of(record, "defend")):
                raise UserError(f"the record already has the defence {method}; start from one that has not")
            fresh = without(without_predictions(with_id(record)), "prompt")
            yield with_stage(fresh, stage(seed_for(record, seed)))
