"""DARD (Yu et al. 2024, section 5): the pool gains the successful attacks on its own rows.

The other half of the method, at most one of a row and its variants in a prompt, is in
`icltools.system.retrieval.selection`.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from icltools.core.containers import without
from icltools.core.errors import UserError
from icltools.core.hashing import digest, seeded
from icltools.core.jsonl import Record
from icltools.data.records import PREDICTION_KEYS, last_stage, with_stage
from icltools.data.row import Row
from icltools.data.tasks.pool import Pool, fingerprint

RECIPES = ("textbugger", "textfooler", "bert-attack")


def partner(row: Row, pool: Pool, seed: int) -> Row:
    """The one demo of the prompt in which a row is attacked: a random other row."""
    start, text = seeded(seed, "partner", row.id).randrange(len(pool.rows)), fingerprint(row)
    for i in range(len(pool.rows)):
        other = pool.rows[start - i]
        if fingerprint(other) != text and not other.source_id:
            return other
    raise UserError("DARD needs a pool with two different rows or more")


def variants(original: Mapping[str, Any], row: Row, attacked: Iterable[Record]) -> Iterator[Record]:
    """A pool record, under the true label, for each new text among the attacks that count."""
    seen = [row.fields]
    for record in attacked:
        if record.get("attack", {}).get("status") != "success":
            continue
        texts = {field: record[field] for field in row.fields}
        texts |= {"label": record["label"]} if row.choices and record["label"] != row.label else {}
        if texts not in seen:
            seen.append(texts)
            stage = {**last_stage(record, "attack"), "stage": "augment-dard"}
            identity = f"{row.id}~{stage['recipe']}-{digest(texts)[:6]}"
            kept = without(original, "demos", "prompt", *PREDICTION_KEYS)
            yield with_stage({**kept, **texts, "id": identity, "source_id": row.id}, stage)
