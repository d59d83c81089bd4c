"""Corpus BLEU, with the tokenizer that fits the references' script."""

from collections import Counter
from functools import cache
from typing import Any

import numpy as np
import regex

from icltools.data.text import canonical

ORDER = 4
SCRIPTS = {
    "char": regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"),
    "zh": regex.compile(r"\p{Han}"),
    "13a": regex.compile(""),
}
"""sacreBLEU's tokenizers, each for the first script that a reference has. The first two put no spaces."""


class Bleu:
    """The counts under every tokenizer, since most references decide which one the whole corpus gets."""

    def __init__(self) -> None:
        self.counts = {name: np.zeros(2 * ORDER + 2, np.int64) for name in SCRIPTS}
        self.scripts: Counter[str] = Counter()
        self.short: Counter[str] = Counter()

    def add(self, hypothesis: str, reference: str) -> None:
        self.scripts[next(name for name, script in SCRIPTS.items() if script.search(reference))] += 1
        for name, counts in self.counts.items():
            score = _metric(name).corpus_score([canonical(hypothesis)], [[canonical(reference)]])
            counts += [*score.counts, *score.totals, score.sys_len, score.ref_len]
            if score.ref_len < ORDER:
                self.short[name] += 1

    @property
    def tokenizer(self) -> str:
        return max(SCRIPTS, key=self.scripts.__getitem__)

    @property
    def n_short(self) -> int:
        """The references that have no 4-gram."""
        return self.short[self.tokenizer]

    def score(self) -> float:
        *grams, ours, theirs = self.counts[self.tokenizer].tolist()
        all_short = self.n_short == self.scripts.total()  # even right answers would score 0
        metric = _metric(self.tokenizer)
        return metric.compute_bleu(grams[:ORDER], grams[ORDER:], ours, theirs, "exp", None, all_short).score


@cache
def _metric(tokenizer: str) -> Any:
    from sacrebleu import BLEU

    return BLEU(force=True, tokenize=tokenizer)
