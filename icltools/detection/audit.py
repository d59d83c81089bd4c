"""The verdict on each row of a pool."""

from collections.abc import Mapping, Sequence

from icltools.detection.labels import out_of_fold
from icltools.detection.twins import twins
from icltools.records.jsonl import Record
from icltools.records.row import Row
from icltools.tasks.pool import Pool

THRESHOLD = 0.8
Probs = Mapping[str, float]


def audit(pool: Pool, predicted: Mapping[str, Probs], threshold: float = THRESHOLD) -> dict[str, Record]:
    """By id. `predicted` has a model's probabilities for the rows, if one was asked."""
    rows, kind = pool.rows, pool.task.kind
    pairs = list(twins(rows))
    by_words = out_of_fold(rows, pairs) if kind.has_classes else [None] * len(rows)
    verdicts = {}
    for row, probs in zip(rows, by_words, strict=True):
        judges = {"similar rows": probs, "the model": predicted.get(row.id)}
        verdicts[row.id] = _contradiction(row, {k: v for k, v in judges.items() if v}, threshold)
    for i, j in pairs if kind.metric == "accuracy" else ():
        if not kind.agree(rows[i], rows[j]):
            # Both, since nothing in the pool says which came first.
            for row, twin in ((rows[i], rows[j]), (rows[j], rows[i])):
                reason = f"a near-duplicate has another label: {twin.id} is {twin.label}"
                verdicts[row.id] = {"score": 1.0, "flagged": True, "reason": reason}
    return verdicts


def _contradiction(row: Row, judges: Mapping[str, Probs], threshold: float) -> Record:
    """The score is the share of the likeliest other label, of what it and the row's own have together."""
    every: Sequence[Probs] = list(judges.values())
    probs = {name: sum(opinion.get(name, 0) for opinion in every) for name in (every[-1] if every else ())}
    if not (others := [name for name in probs if name != row.label]):
        return {"score": 0.0, "flagged": False, "reason": None}
    rival = max(others, key=probs.__getitem__)
    score = round(probs[rival] / (probs[rival] + probs[row.label]), 4)
    reason = f"its label is contradicted by {' and '.join(judges)}: {rival} is likelier"
    return {"score": score, "flagged": score >= threshold, "reason": reason if score >= threshold else None}
