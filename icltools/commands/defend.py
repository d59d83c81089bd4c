"""`defend`: names a defence in the records. `score` and `attack` apply it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from icltools.commands.arguments import Own, Seed, part_options
from icltools.core.catalog import PartName
from icltools.core.containers import without
from icltools.core.declared import Option, command, declared
from icltools.core.errors import UserError, located
from icltools.core.jsonl import Record, Records, place_of, until_a_stop
from icltools.data.records import (
    Stage,
    last_stage,
    run_of,
    seed_for,
    stages_of,
    with_files,
    with_stage,
    without_predictions,
)
from icltools.data.tasks.catalog import with_id
from icltools.system.defenses import DEFENSES
from icltools.system.running import defense_stage
from icltools.system.spec import Spec
from icltools.system.workspace import Workspace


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
    defense = Spec.of(DEFENSES, method, part_options(more, options))

    @cache
    def stage(own_seed: int | None, pool: str | None) -> tuple[Stage, dict[str, str]]:
        _, built = replace(defense, options={"pool": pool, **defense.options}).build(
            own_seed, keeper=workspace
        )
        return defense_stage(defense, built), built.files

    own_pool = "pool" in declared(defense.part.options) and "pool" not in defense.options
    if not own_pool:
        stage(seed, None)  # a wrong option is no fault of the first record
    for record in until_a_stop(records):
        with located(place_of(record)):
            present = [
                (earlier.get("method"), earlier.get("code")) for earlier in stages_of(record, "defend")
            ]
            if (defense.name, defense.code) in present:
                raise UserError(
                    f"the record already has the defence {defense.name}; start from one that has not"
                )
            fresh = without(without_predictions(with_id(record)), "prompt")
            # Under shards, nothing may be learnt from the whole pool, or one row could reach every defense.
            has_shards = "shards" in last_stage(record, "retrieve")
            pool = run_of(record).get("pool") if own_pool and not has_shards else None
            named, files = stage(seed_for(record, seed), pool if pool and Path(pool).is_file() else None)
            yield with_stage(fresh, named, **with_files(record, files))
