"""`audit-pool`: a pool in, and each row out again with a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from icltools.auditing.table import TableOptions, all_records
from icltools.backdoors.poisoned_rows import THRESHOLD, check_meta, with_verdicts
from icltools.commands.arguments import Out, Seed
from icltools.commands.retrieve import retrieve
from icltools.commands.score import score
from icltools.core.containers import among, without
from icltools.core.declared import Option, checked, command, declared, flag
from icltools.core.errors import UserError
from icltools.core.jsonl import Record, Records, until_a_stop, write_new
from icltools.data.records import METHODS_VERSION, last_stage, seed_for
from icltools.data.tasks.pool import Pool
from icltools.models import model_settings
from icltools.models.app.store import Store
from icltools.system.models import MODEL_OPTIONS
from icltools.system.workspace import Workspace

TABLE = without(declared(TableOptions), "hub", "unlabelled")
MOST_IN_A_STORE = 10_000


@command(Model=MODEL_OPTIONS, Table=TABLE)
def audit_pool(
    records: Records | None = None,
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
    table = TableOptions(**checked("audit-pool", among(more, TABLE), TABLE))
    records = _rows(records, table, more.get("store"), more.get("store_column") or {})
    more = without(more, *TABLE, "store", "store_column")
    pool = Pool.of(records)
    stage: Record = {"stage": "audit-pool", "threshold": threshold, "drop": drop, **METHODS_VERSION}
    check_meta(records)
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
    rows = with_verdicts(records, pool, predicted, stage)
    if out:
        write_new(rows, out)
    return rows


def _rows(records: Records | None, table: TableOptions, store: Any, columns: Mapping[str, str]) -> list[Any]:
    """Rows that name no task get one, as an audit's table does."""
    if len([source for source in (records, table.data, store) if source is not None]) > 1:
        raise UserError("give only one of records, --data and --store")
    if store is not None:
        rows = Store(store, columns).read(MOST_IN_A_STORE + 1)
        if not 0 < len(rows) <= MOST_IN_A_STORE:
            raise UserError(
                f"the store must have 1 to {MOST_IN_A_STORE:,} rows that can be read; give them as --data"
            )
        return all_records(replace(table, data=rows, column_names=columns or table.column_names))
    if table.data is not None:
        return all_records(table)
    given = list(records or ())
    is_plain = given and not any("task" in row for row in until_a_stop(given))
    return all_records(replace(table, data=given)) if is_plain else given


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
