"""`audit-pool`: a pool in, and each row out again with a verdict."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from icltools.backends import model_settings
from icltools.basics.errors import UserError, located, log
from icltools.commands.arguments import Out, Seed
from icltools.commands.retrieve import retrieve
from icltools.commands.score import score
from icltools.detection.audit import THRESHOLD, audit
from icltools.parts.declared import Option, command, flag
from icltools.records.jsonl import Record, place_of, write_new
from icltools.records.setup import METHODS_VERSION, last_stage, seed_for, with_stage
from icltools.records.sources import Records
from icltools.systems.models import MODEL_OPTIONS
from icltools.systems.workspace import Workspace
from icltools.tasks.pool import Pool


@command(Model=MODEL_OPTIONS)
def audit_pool(
    records: Records,
    *,
    drop: Annotated[bool, Option("Leave the flagged rows out.")] = False,
    threshold: Annotated[float, Option("The score from which a row is flagged.", ge=0.5, le=1)] = THRESHOLD,
    shots: Annotated[int, Option("With --model: random demos for each row's prediction.", ge=0)] = 8,
    seed: Seed = None,
    out: Out = None,
    workspace: Workspace | None = None,
    **more: Any,
) -> list[Record]:
    """The rows with `meta.audit`. Only with `model` is a model asked."""
    records = list(records)
    pool = Pool.of(records)
    stage: Record = {"stage": "audit-pool", "threshold": threshold, "drop": drop, **METHODS_VERSION}
    for record in records:
        with located(place_of(record)):
            if not isinstance(record.get("meta", {}), dict):
                raise UserError("`meta` must be an object, for the verdict to go into it")
    predicted = {}
    if "model" in more:
        if pool.task.kind.needs != "probabilities" or more.get("answers") == "text":
            raise UserError(
                "a wrong reply says little about a label; leave out --model, or use probabilities"
            )
        seed = seed_for(records[0], seed)
        scored = _left_out(records, shots, seed, out, workspace, more)
        predicted = {str(record["id"]): record["probs"] for record in scored}
        scoring = last_stage(scored[0], "score")
        stage |= {f"audit_{name}": value for name, value in scoring.items() if name in model_settings()}
        stage |= {"audit_shots": shots, "audit_seed": seed}
    elif more:
        raise UserError(f"{flag(min(more))} needs --model")
    verdicts = audit(pool, predicted, threshold)
    flagged = len([verdict for verdict in verdicts.values() if verdict["flagged"]])
    log.info("%d of %d rows are flagged%s", flagged, len(verdicts), " and left out" if drop else "")
    judged = ((record, verdicts[pool.task.row(record).id]) for record in records)
    rows = [
        with_stage({**record, "meta": {**record.get("meta", {}), "audit": verdict}}, stage)
        for record, verdict in judged
        if not (drop and verdict["flagged"])
    ]
    if out:
        write_new(rows, out)
    return rows


def _left_out(
    records: Sequence[Mapping[str, Any]],
    shots: int,
    seed: int,
    out: Path | None,
    workspace: Workspace | None,
    model: Mapping[str, Any],
) -> list[Record]:
    """Score each row as a query whose demos are other rows. Random ones are shared, and so cost little."""
    pool = Pool.of(records)
    queries = [{**record, "id": pool.task.row(record).id} for record in records]
    prompted = retrieve(queries, pool=records, method="random", shots=shots, seed=seed)
    scores = out and out.with_name(out.name + ".scores")
    return list(score(prompted, out=scores, workspace=workspace, **model))
