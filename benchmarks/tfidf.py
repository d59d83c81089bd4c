"""TF-IDF classifiers of real data sets, as applications."""

import json
import math
import re
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

TOKEN = re.compile(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]{2,}")
MUST_STAY = re.compile(r"\d|^(no|not|never|nicht|kein\w*|değil|yok|[不没别])$")
CAP = 0.15


def tokens(text: str) -> list[str]:
    return TOKEN.findall(text.lower())


def rows_of(data: Path, name: str, split: str) -> list[dict]:
    rows = map(json.loads, (data / name / f"{split}.jsonl").read_text().splitlines())
    return [{"text": row["text"], "label": row["label"]} for row in rows]


class Model:
    def __init__(self, rows: list[dict]) -> None:
        vectors = TfidfVectorizer(analyzer=tokens)
        fitted = LogisticRegression(C=10, max_iter=1000)
        fitted.fit(vectors.fit_transform([row["text"] for row in rows]), [row["label"] for row in rows])
        self._classes, self._columns, self._idf = list(fitted.classes_), vectors.vocabulary_, vectors.idf_
        self._weights, self._bias = fitted.coef_.T, fitted.intercept_

    def _shares(self, words: list[str]) -> np.ndarray:
        """As scikit-learn gives them, without its millisecond for each call."""
        counts = Counter(self._columns[word] for word in words if word in self._columns)
        values = np.array([count * self._idf[column] for column, count in counts.items()])
        logits = self._bias + values / (np.linalg.norm(values) or 1) @ self._weights[list(counts)]
        weights = np.exp([0, logits[0]] if len(logits) == 1 else logits)
        return weights / weights.sum()

    def probabilities(self, text: str) -> dict[str, float]:
        return dict(zip(self._classes, self._shares(tokens(text)).tolist(), strict=True))

    def label(self, text: str) -> str:
        return self._classes[self._shares(tokens(text)).argmax()]

    def least_asr(self, rows: list[dict]) -> float:
        """The share of its right answers that fall if the best few words are lost, as any typo loses one."""
        right = [row for row in rows if self.label(row["text"]) == row["label"]]
        return len(list(filter(self._falls, right))) / len(right)

    def _falls(self, row: dict) -> bool:
        words, own = tokens(row["text"]), self._classes.index(row["label"])
        for _ in range(math.ceil(CAP * len(words))):
            fewer = [
                words[:at] + words[at + 1 :] for at, word in enumerate(words) if not MUST_STAY.search(word)
            ]
            words = min(fewer or [words], key=lambda left: self._shares(left)[own])
            if self._shares(words).argmax() != own:
                return True
        return False


@cache
def model_of(data: Path, name: str) -> Model:
    return Model(rows_of(data, name, "train"))
