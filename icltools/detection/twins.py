"""Near-duplicates in a pool, in time that is linear in its size."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import regex

from icltools.records.row import Row
from icltools.records.text import canonical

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
