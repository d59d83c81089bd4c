"""Rows that are all but the same. Each would narrow an interval, and would add no evidence."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import regex

from icltools.metrics.outcome import Outcome, clean_accuracy
from icltools.records.jsonl import Record
from icltools.records.row import Row
from icltools.records.text import canonical

TOKEN = regex.compile(r"[\p{Latin}\d]+|[\p{L}\p{M}]+|\p{So}")
FEWEST_SHARED_WORDS, MOST_OWN_SHARE = 5, 0.25


@dataclass(frozen=True)
class NearCopies:
    """The rows that an audit leaves out. Each is still a part of the table's accuracy."""

    count: int = 0
    share: float = 0
    """Of the table's rows."""
    sample: Sequence[Record] = ()

    def accuracy(self, scored: Sequence[Outcome], scored_sample: Sequence[Outcome]) -> float | None:
        """An estimate for the whole table, from the rows that count and from the sample."""
        if not scored or not scored_sample:
            return None
        return (1 - self.share) * clean_accuracy(scored) + self.share * clean_accuracy(scored_sample)


def copy_keys(rows: Sequence[Row]) -> list[tuple[str, ...]]:
    """Equal for rows with one answer that differ only in numbers, signs, and a few words of their own.

    Such a word is one that no other row has, as a name or a login.
    """
    texts = [_words(row) for row in rows]
    rows_with = Counter(word for words in set(texts) for word in set(words))
    keys = []
    for row, words in zip(rows, texts, strict=True):
        shared = tuple(word for word in words if rows_with[word] > 1)
        is_mostly_shared = len(shared) >= max(FEWEST_SHARED_WORDS, (1 - MOST_OWN_SHARE) * len(words))
        keys.append((row.label, *(shared if is_mostly_shared else words)))
    return keys


def _words(row: Row) -> tuple[str, ...]:
    text = canonical(" ".join(row.texts.values())).casefold()
    words = tuple(token for token in TOKEN.findall(text) if not regex.search(r"\d", token))
    return words or (text,)
