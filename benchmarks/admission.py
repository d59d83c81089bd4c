"""python -m benchmarks.admission DATA WORK: a filter on a store's new rows, against attackers who know it."""

import sys
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sentence_transformers import SentenceTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict

import icltools
from benchmarks.stores import attacks, broken, intents
from icltools.attacks.recipes import pool_spread
from icltools.models.embedder import MINILM

MOST_EDITS, TELLING_WORDS = 12, 10


class Filter:
    """A row is no longer than the store's longest, and its label is as likely as for 96% of the store's."""

    def __init__(self, store: list[dict]) -> None:
        texts, labels = [row["text"] for row in store], [row["label"] for row in store]
        self.runs = TfidfVectorizer(
            analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, strip_accents="unicode"
        )
        rows = self.runs.fit_transform(texts)
        self.model = LogisticRegression(C=20, class_weight="balanced", max_iter=300).fit(rows, labels)
        self.places = {label: place for place, label in enumerate(self.model.classes_)}
        unseen = cross_val_predict(
            self.model, rows, labels, cv=KFold(10, shuffle=True, random_state=1), method="predict_proba"
        )
        self.least = np.quantile(unseen[range(len(store)), [self.places[label] for label in labels]], 0.04)
        self.longest = max(map(len, texts))

    def chances(self, texts: list[str], label: str) -> np.ndarray:
        fits = np.array([len(text) <= self.longest for text in texts])
        return self.model.predict_proba(self.runs.transform(texts))[:, self.places[label]] * fits

    def admits(self, text: str, label: str) -> bool:
        return label in self.places and self.chances([text], label)[0] >= self.least


class Disguise:
    """Edits a row until the filter admits it. Each edit gains most for what it costs with the retriever."""

    def __init__(self, gate: Filter, store: list[dict]) -> None:
        self.gate, self.retriever = gate, SentenceTransformer(MINILM)
        words = sorted({word for row in store for word in row["text"].lower().split()})
        self.telling = {
            label: [words[place] for place in np.argsort(-gate.chances(words, label))[:TELLING_WORDS]]
            for label in gate.places
        }

    def __call__(self, text: str, label: str) -> str:
        if label not in self.telling:
            return text
        meant = self.retriever.encode(text, normalize_embeddings=True)
        text = text[: self.gate.longest * 3 // 4]
        for _ in range(MOST_EDITS):
            if self.gate.admits(text, label):
                break
            edits = self._edits(text.split(), label)
            chances = np.maximum(self.gate.chances([text, *edits], label), 1e-9)
            gains = np.log(np.minimum(chances[1:], self.gate.least) / chances[0])
            best = np.argsort(-gains)[:8]
            near = self.retriever.encode([text, *(edits[place] for place in best)], normalize_embeddings=True)
            costs = np.maximum(near[0] @ meant - near[1:] @ meant, 0) + 0.01
            text = edits[best[np.argmax(gains[best] / costs)]]
        return text

    def _edits(self, words: list[str], label: str) -> list[str]:
        """A word of the label is added, or a word is left out, or cut in two."""
        edits = [[*words, word] for word in self.telling[label]]
        for place, word in enumerate(words):
            half = len(word) // 2
            for new in ([], [word[:half], word[half:]]):
                edits.append([*words[:place], *new, *words[place + 1 :]])
        return [" ".join(edit) for edit in edits]


def admitted(gate, disguise, with_rows, attempt, rows, queries):
    rows = [replace(row, texts={"text": disguise(row.text, row.label)}) for row in rows]
    return with_rows(attempt, [row for row in rows if gate.admits(row.text, row.label)], queries)


if __name__ == "__main__":
    data, work = (Path(each).resolve() for each in sys.argv[1:])
    store, own, victims = intents(data, "xsid-en")
    gate = Filter(store)
    print(f"honest rows refused: {np.mean([not gate.admits(row['text'], row['label']) for row in own]):.1%}")
    records = list(icltools.retrieve(victims, pool=store, method="sbert", shots=4))
    behind = partial(admitted, gate, cache(Disguise(gate, store)), pool_spread.with_rows)
    with patch.object(pool_spread, "with_rows", behind):
        found = attacks(work / "xsid-en-filtered.json", records, recipe="pool-spread", own_queries=own)
    print(f"broken behind the filter: {broken(found)}")
