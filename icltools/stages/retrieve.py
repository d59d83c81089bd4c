"""`retrieve`: gives each record its demos."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from icltools import plugins
from icltools.errors import UserError, located
from icltools.pipeline import build_retriever
from icltools.records.jsonl import Record, place_of
from icltools.records.setup import seed_for, without, without_predictions
from icltools.records.stop import unbroken
from icltools.retrieval.selection import Retriever, Shots
from icltools.scheduler import Steps, ask
from icltools.stages.job import Job, finish, job
from icltools.tasks.catalog import task_of
from icltools.tasks.pool import Pool

DEFAULT_SHOTS = 8


def retrieve(
    records: Iterable[Mapping[str, Any]],
    *,
    pool: str | Path,
    method: str = "bm25",
    shots: int | None = None,
    shots_per_class: int | None = None,
    family_rule: bool = True,
    seed: int | None = None,
    device: str | None = None,
    keep_going: bool = False,
    **options: Any,
) -> Iterator[Record]:
    """The records with `demos` from the file `pool`. `options` are the method's own."""
    if shots is not None and shots_per_class is not None:
        raise UserError("give --shots or --shots-per-class, not both")
    count = next(each for each in (shots_per_class, shots, DEFAULT_SHOTS) if each is not None)
    wanted, rows = Shots(count, shots_per_class is not None, family_rule), Pool.read(pool)
    plugins.allow(method)
    run = {"pool": str(Path(pool).resolve())}
    if options.get("embedder") and Path(options["embedder"]).is_dir():
        run["embedder"] = str(Path(options["embedder"]).resolve())
        plugins.allow(run["embedder"])

    def jobs() -> Iterator[Job]:
        built = {}
        for record in unbroken(records):
            with located(place_of(record)):
                _check(record, rows)
                own_seed = seed_for(record, seed)
            if own_seed not in built:
                built[own_seed] = build_retriever(rows, method, wanted, {**options, "seed": own_seed}, device)
            retriever, stage = built[own_seed]
            yield job(record, stage, run, partial(_add_demos, retriever), keep_going)

    return finish(jobs(), records)


def _check(record: Mapping[str, Any], pool: Pool) -> None:
    if "attack" in record:
        raise UserError("this record is already attacked; retrieve before `icl attack`")
    task = task_of(record)
    if (task.fields, task.classes) != (pool.task.fields, pool.task.classes):
        raise UserError(f"the record is of the task {task.name} and the pool of {pool.task.name}; match them")


def _add_demos(retriever: Retriever, record: Record) -> Steps[Record]:
    task = task_of(record)
    query = task.row(record)
    (demos,) = yield from ask(retriever, [(query, query)])
    fresh = without(without_predictions(record), "prompt")
    if "run" in fresh:
        fresh["run"] = without(fresh["run"], "dropped_demos")
    return {**fresh, "demos": [demo.to_json(task.label_key) for demo in demos]}
