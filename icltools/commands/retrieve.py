"""`retrieve`: gives each record its demos."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from icltools.basics.errors import UserError, located
from icltools.basics.scheduler import Steps, ask
from icltools.commands.arguments import KeepGoing, Own, Seed, part_options
from icltools.parts import consent
from icltools.parts.catalog import PartName
from icltools.parts.declared import Option, command
from icltools.records.demos import with_hash_of_demos
from icltools.records.jsonl import Record, place_of
from icltools.records.setup import seed_for, with_files, without, without_predictions
from icltools.records.sources import Records
from icltools.records.stop import until_a_stop
from icltools.retrieval import METHODS
from icltools.retrieval.selection import Retriever, Shots
from icltools.running.job import Job, finish, job
from icltools.systems.workspace import PoolSource, Workspace
from icltools.tasks.catalog import task_of
from icltools.tasks.pool import Pool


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
    part = METHODS.named(method)
    if shards and part.code:  # no certificate can rest on a plug-in, but it may have such an option itself
        given, shards = {**given, "shards": shards}, None
    wanted, rows = Shots.of(shots, shots_per_class, family_rule, shards), space.pool(pool)
    run = {"pool": str(Path(pool).resolve()) if isinstance(pool, str | PathLike) else None}
    if given.get("embedder") and Path(given["embedder"]).is_dir():
        run["embedder"] = folder = str(Path(given["embedder"]).resolve())
        consent.allow(folder)
    built = cache(lambda own_seed: space.retriever(part, rows, wanted, {**given, "seed": own_seed}, device))

    def jobs() -> Iterator[Job]:
        for record in until_a_stop(records):
            with located(place_of(record)):
                _check(record, rows)
                own_seed = seed_for(record, seed)
            for draw in range(draws):
                retriever, stage, files = built(own_seed + draw)
                if draws > 1 and "seed" not in stage:
                    raise UserError(f"{part.name} gives the same demos in every draw; leave out --draws")
                own = run | with_files(record, files)
                yield job(record, stage, own, partial(_add_demos, retriever), keep_going)

    return finish(jobs(), records)


def _check(record: Mapping[str, Any], pool: Pool) -> None:
    if "attack" in record:
        raise UserError("this record is already attacked; retrieve before `icl attack`")
    task = task_of(record)
    if (task.fields, task.classes, type(task.kind)) != (
        pool.task.fields,
        pool.task.classes,
        type(pool.task.kind),
    ):
        raise UserError(f"the record is of the task {task.name} and the pool of {pool.task.name}; match them")


def _add_demos(retriever: Retriever, record: Record) -> Steps[Record]:
    task = task_of(record)
    query = task.row(record)
    (demos,) = yield from ask(retriever, [(query, query)])
    fresh = without(without_predictions(record), "prompt")
    if "run" in fresh:
        fresh["run"] = without(fresh["run"], "dropped_demos")
    return with_hash_of_demos({**fresh, "demos": [demo.to_json(task.label_key) for demo in demos]})
