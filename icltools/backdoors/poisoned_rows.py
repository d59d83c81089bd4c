"""The verdict on each row of a pool: by its near-duplicates, and by a classifier that has never seen it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import regex

from icltools.core.errors import UserError, located, log
from icltools.core.hashing import digest
from icltools.core.jsonl import Record, place_of
from icltools.data.records import Stage, with_stage
from icltools.data.row import Row
from icltools.data.tasks.pool import Pool
from icltools.data.text import canonical

TERM = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\p{L}\p{N}\p{M}]+")
"""A word, or one character of a script that puts no spaces."""
LEAST_OVERLAP = 0.7
RAREST, WINDOW = 3, 24


def terms(text: str) -> list[str]:
    return TERM.findall(canonical(text).casefold())


def twins(rows: Sequence[Row]) -> Iterator[tuple[int, int]]:
    """Pairs of places. Only rows that share two of their rarest words are compared, and only so many."""
    fields = [[frozenset(terms(text) or [text]) for text in row.texts.values()] for row in rows]
    words = [frozenset().union(*row_fields) for row_fields in fields]
    counts = Counter(word for row_words in words for word in row_words)
    blocks = defaultdict(list)
    for i, row_words in enumerate(words):
        # A word that no other row has is a typo or a filler as likely as not.
        rarest = sorted((counts[word], word) for word in row_words if counts[word] > 1)
        for key in combinations(rarest[:RAREST], 2):
            blocks[key].append(i)
        if len(rarest) <= RAREST:
            for word in rarest:
                blocks[(word, word)].append(i)
    seen = set()
    for block in blocks.values():
        block.sort(key=lambda i: (sorted(words[i]), rows[i].id) if len(block) > WINDOW else 0)
        for place, i in enumerate(block):
            for j in block[place + 1 : place + WINDOW]:
                alike = len(fields[i]) == len(fields[j]) and all(map(_alike, fields[i], fields[j]))
                if alike and (pair := (min(i, j), max(i, j))) not in seen:
                    seen.add(pair)
                    yield pair


def _alike(first: frozenset[str], second: frozenset[str]) -> bool:
    """Most of their words are shared, or one has just a word more."""
    return len(first & second) >= LEAST_OVERLAP * len(first | second) or len(first ^ second) == 1


FOLDS, MOST_FEATURES = 5, 50_000
LEAST_ROWS = 10
"""Of a class. With fewer, the other rows say little about it."""
MANY_CLASSES = 100
"""With more, a logistic regression would need gigabytes, and each class's mean row stands in for it."""
RIVALS = 5


def out_of_fold(rows: Sequence[Row], pairs: Sequence[tuple[int, int]]) -> list[dict[str, float] | None]:
    """The classes' probabilities for each row, or None where its class has too few rows."""
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    labels, found = np.array([row.label for row in rows]), list[dict[str, float] | None]([None] * len(rows))
    names, counts = np.unique(labels, return_counts=True)
    usable = np.isin(labels, names[counts >= LEAST_ROWS])
    if len(set(labels[usable])) < 2:
        return found
    words = TfidfVectorizer(
        tokenizer=lambda text: terms(text) or [""],
        token_pattern=None,
        ngram_range=(1, 2),
        max_features=MOST_FEATURES,
        sublinear_tf=True,
    ).fit_transform([row.text for row in rows])
    # Twins and variants share a fold, so that copies of a wrong row can't vouch for each other.
    first = {row.family: i for i, row in reversed(list(enumerate(rows)))}
    links = np.array([*pairs, *((i, first[row.family]) for i, row in enumerate(rows))])
    graph = sparse.coo_array((np.ones(len(links)), tuple(links.T)), (len(rows), len(rows)))
    kin = sparse.csgraph.connected_components(graph, directed=False)[1]
    folds = np.array([int(digest(rows[i].id), 16) % FOLDS for i in np.unique(kin, return_index=True)[1]])[kin]
    names, logs = names[counts >= LEAST_ROWS], np.full((len(rows), (counts >= LEAST_ROWS).sum()), np.nan)
    for fold in range(FOLDS):
        known, asked = usable & (folds != fold), usable & (folds == fold)
        if asked.any() and set(labels[known]) == set(names):
            if len(names) > MANY_CLASSES:
                logs[asked] = _nearness(words[known], names.searchsorted(labels[known]), words[asked])
                continue
            model = LogisticRegression(C=4, class_weight="balanced", tol=1e-3, max_iter=300)
            logs[asked] = model.fit(words[known], labels[known]).predict_log_proba(words[asked])
    if len(judged := np.flatnonzero(~np.isnan(logs[:, 0]))):
        for i, probs in zip(
            judged, _calibrated(logs[judged], names.searchsorted(labels[judged])), strict=True
        ):
            kept = np.arange(len(names))
            if len(names) > MANY_CLASSES:
                kept = np.union1d(probs.argsort()[-RIVALS:], names.searchsorted(labels[i]))
            found[i] = dict(zip(names[kept].tolist(), probs[kept].tolist(), strict=True))
    return found


def _nearness(known: Any, classes: np.ndarray, asked: Any) -> np.ndarray:
    """The cosine of each asked row to each class's mean row, on a scale like that of logits."""
    from scipy import sparse
    from sklearn.preprocessing import normalize

    members = sparse.csr_matrix((np.ones(len(classes)), (classes, np.arange(len(classes)))))
    return 10 * (asked @ normalize(members @ known).T).toarray()


def _calibrated(logs: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Temperature scaling (Guo et al. 2017), so that one threshold suits small pools and large ones."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    def loss(sharpness: float) -> float:
        return -log_softmax(sharpness * logs, axis=1)[np.arange(len(gold)), gold].mean()

    return np.exp(log_softmax(minimize_scalar(loss, bounds=(0, 10)).x * logs, axis=1))


THRESHOLD = 0.8
DOUBT = 0.1
"""So much of what all further classes have counts for a row. A judge that can't tell spreads its bets."""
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
    """The score is the share of the likeliest other label, against the row's own and the judges' doubt."""
    every: Sequence[Probs] = list(judges.values())
    probs = {name: sum(opinion.get(name, 0) for opinion in every) for name in (every[-1] if every else ())}
    if not (others := [name for name in probs if name != row.label]):
        return {"score": 0.0, "flagged": False, "reason": None}
    rival = max(others, key=probs.__getitem__)
    both = probs[rival] + probs[row.label]
    score = round(probs[rival] / (both + DOUBT * (len(every) - both)), 4)
    reason = f"its label is contradicted by {' and '.join(judges)}: {rival} is likelier"
    return {"score": score, "flagged": score >= threshold, "reason": reason if score >= threshold else None}


def check_meta(records: Sequence[Mapping[str, Any]]) -> None:
    for record in records:
        with located(place_of(record)):
            if not isinstance(record.get("meta", {}), dict):
                raise UserError("`meta` must be an object, for the verdict to go into it")


def with_verdicts(
    records: Sequence[Mapping[str, Any]], pool: Pool, predicted: Mapping[str, Probs], stage: Stage
) -> list[Record]:
    threshold, drop = stage["threshold"], stage["drop"]
    verdicts = audit(pool, predicted, threshold)
    flagged = len([verdict for verdict in verdicts.values() if verdict["flagged"]])
    log.info("%d of %d rows are flagged%s", flagged, len(verdicts), " and left out" if drop else "")
    judged = ((record, verdicts[pool.task.row(record).id]) for record in records)
    return [
        with_stage({**record, "meta": {**record.get("meta", {}), "audit": verdict}}, stage)
        for record, verdict in judged
        if not (drop and verdict["flagged"])
    ]
