"""How likely each row's label is, by a classifier of words that has never seen the row or its twins."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from icltools.basics.hashing import digest
from icltools.detection.twins import terms
from icltools.records.row import Row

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
