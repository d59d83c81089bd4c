"""BM25 over runs of characters. A typo spoils only a few of a word's runs, where it spoils all its pieces."""

import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from icltools.data.tasks.pool import Pool
from icltools.data.text import letters_of
from icltools.system.retrieval.bm25 import postings_of
from icltools.system.retrieval.ranked import RankedOptions, Scorer, top_matches
from icltools.system.retrieval.selection import Method

LENGTHS, TERMS = (2, 3, 4), 2**18


def retriever(options: RankedOptions) -> Method:
    """Okapi BM25 over runs of two to four letters. It needs no download."""
    return top_matches(options, _index)


@lru_cache(maxsize=2**14)
def _terms(text: str) -> list[int]:
    """With no spaces or signs, so that a split or a join changes nothing."""
    letters = letters_of(text) or text
    runs = (letters[start : start + size] for size in LENGTHS for start in range(len(letters) - size + 1))
    return [zlib.crc32(run.encode()) % TERMS for run in runs]


def _index(pool: Pool) -> Scorer:
    postings, size = postings_of([_terms(row.text) for row in pool.rows], TERMS), len(pool.rows)

    def scores(queries: Sequence[str]) -> np.ndarray:
        found = np.zeros((len(queries), size))
        for total, query in zip(found, queries, strict=True):
            if spans := list(map(postings.of, _terms(query))):
                rows, weights = map(np.concatenate, zip(*spans, strict=True))
                total += np.bincount(rows, weights, size)
        return found

    return scores
