"""`retrieve`: gives each record its demos."""

from collections.abc import Iterator
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from icltools.commands.arguments import KeepGoing, Own, Seed, part_options
from icltools.core.catalog import PartName
from icltools.core.declared import Option, command
from icltools.core.errors import UserError, located
from icltools.core.jsonl import Record, Records, place_of, until_a_stop
from icltools.core.plugins import allow
from icltools.data.records import seed_for, with_files
from icltools.system.job import Job, finish, job
from icltools.system.pools import PoolSource
from icltools.system.retrieval import METHODS
from icltools.system.retrieval.selection import Shots
from icltools.system.scoring import add_demos, check_fits
from icltools.system.spec import Spec
from icltools.system.system import Demos
from icltools.system.workspace import Workspace


@command(Retriever=METHODS.declared())
def retrieve(
    records: Records,
    *,
    pool: Annotated[PoolSource, Option("The records that demos are taken from.")],
    method: Annotated[PartName, Option(f"{', '.join(METHODS)} or FILE.py:NAME.")] = "bm25",
    shots: Annotated[int | None, Option("Demos in all. Default: 8.", ge=0)] = None,
    shots_per_class: Annotated[int | None, Option("Demos of each class.", ge=0)] = None,
    shards: Annotated[
        int | None, Option("Take the shots from each of so many parts of the pool, which then vote.", ge=1)
    ] = None,
    family_rule: Annotated[bool, Option("At most one of a row and its variants in a prompt.")] = True,
    seed: Seed = None,
    draws: Annotated[
        int, Option("Give each query so many times, with the seeds from --seed upward.", ge=1)
    ] = 1,
    device: Annotated[
        str | None, Option("Where an embedder runs. Default: ICL_DEVICE, else the best.")
    ] = None,
    keep_going: KeepGoing = False,
    options: Own = None,
    workspace: Workspace | None = None,
    **more: Any,
) -> Iterator[Record]:
    """The records with `demos` from `pool`."""
    space, given = workspace or Workspace(), part_options(more, options)
    part, wanted = Spec.of(METHODS, method, given), Shots.of(shots, shots_per_class, family_rule, shards)
    demos = Demos.of(part, wanted, rows := space.pool(pool))
    run = {"pool": str(Path(pool).resolve()) if isinstance(pool, str | PathLike) else None}
    if given.get("embedder") and Path(given["embedder"]).is_dir():
        run["embedder"] = folder = str(Path(given["embedder"]).resolve())
        allow(folder)
    built = cache(lambda own_seed: space.retriever(demos, own_seed, device))

    def jobs() -> Iterator[Job]:
        for record in until_a_stop(records):
            with located(place_of(record)):
                check_fits(record, rows)
                own_seed = seed_for(record, seed)
            for draw in range(draws):
                retriever, stage, files = built(own_seed + draw)
                if draws > 1 and "seed" not in stage:
                    raise UserError(f"{part.name} gives the same demos in every draw; leave out --draws")
                own = run | with_files(record, files)
                yield job(record, stage, own, partial(add_demos, retriever), keep_going)

    return finish(jobs(), records)
