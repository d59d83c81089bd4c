"""`defend`: names a defence in the records. `score` and `attack` apply it."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from icltools.declared import Option, command, declared
from icltools.defenses import DEFENSES
from icltools.errors import UserError, located
from icltools.parts import PartName
from icltools.records.jsonl import Record, place_of
from icltools.records.setup import (
    Stage,
    run_of,
    seed_for,
    stages_of,
    with_files,
    with_stage,
    without,
    without_predictions,
)
from icltools.records.sources import Records
from icltools.records.stages import DefendStage
from icltools.records.stop import unbroken
from icltools.stages.arguments import Own, Seed, part_options
from icltools.stages.job import with_id
from icltools.stages.workspace import Workspace


@command(Defence=DEFENSES.declared())
def defend(
    records: Records,
    *,
    method: Annotated[PartName, Option(f"{', '.join(DEFENSES)} or FILE.py:NAME.")],
    seed: Seed = None,
    options: Own = None,
    workspace: Workspace | None = None,
    **more: Any,
) -> Iterator[Record]:
    """The records with the defence in their setup, and without their predictions."""
    if method == "dard":
        raise UserError("DARD changes the pool: run `icl augment-dard`, and retrieve from what it gives")
    part, given = DEFENSES.named(method), part_options(more, options)

    @cache
    def stage(own_seed: int | None, pool: str | None) -> tuple[Stage, dict[str, str]]:
        _, built = part.build({"pool": pool, **given, "seed": own_seed}, keeper=workspace)
        return DefendStage(method=part.name, code=part.code, options=built.used).to_json(), built.files

    own_pool = "pool" in declared(part.options) and "pool" not in given
    if not own_pool:
        stage(seed, None)  # a wrong option is no fault of the first record
    for record in unbroken(records):
        with located(place_of(record)):
            if any(
                (s.get("method"), s.get("code")) == (part.name, part.code)
                for s in stages_of(record, "defend")
            ):
                raise UserError(
                    f"the record already has the defence {part.name}; start from one that has not"
                )
            fresh = without(without_predictions(with_id(record)), "prompt")
            pool = run_of(record).get("pool") if own_pool else None
            named, files = stage(seed_for(record, seed), pool if pool and Path(pool).is_file() else None)
            yield with_stage(fresh, named, **with_files(record, files))
