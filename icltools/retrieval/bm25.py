"""Okapi BM25 with rank-bm25's defaults, with each term's weights computed ahead."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from icltools.basics.files import DAMAGED, atomic, cache_dir
from icltools.basics.hashing import digest_all
from icltools.parts.traits import declares
from icltools.records.setup import METHODS_VERSION
from icltools.retrieval.ranked import RankedOptions, Scorer, top_matches
from icltools.retrieval.selection import Method
from icltools.retrieval.wordpieces import WORDPIECES_COMMIT, Wordpieces, from_the_hub
from icltools.tasks.pool import Pool

K1, B, EPSILON = 1.5, 0.75, 0.25
DENSE_SHARE, DENSE_TERMS = 0.1, 48
"""For a term in so many rows, adding a whole vector is faster than scattering its weights."""


class Postings(NamedTuple):
    """For each term, the rows that hold it, and what it adds to their scores each time a query has it."""

    starts: np.ndarray
    """Where each term's share of the other two arrays begins."""
    rows: np.ndarray
    weights: np.ndarray

    def of(self, term: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(self.starts[term], self.starts[term + 1])
        return self.rows[span], self.weights[span]


@declares(gives=["wordpieces"])
def retriever(options: RankedOptions) -> Method:
    """Okapi BM25 over BERT's uncased wordpieces, with no stop list."""
    return top_matches(options, partial(index, options=options))


def index(pool: Pool, options: RankedOptions | None = None) -> Scorer:
    wordpieces = options.keeper.keep(Wordpieces, from_the_hub) if options else from_the_hub()
    texts, size = [row.text for row in pool.rows], len(pool.rows)
    if pool.derived:
        postings = postings_of(wordpieces.remembered(texts), wordpieces.count)
    else:
        postings = _stored(texts, wordpieces)

    @lru_cache(maxsize=DENSE_TERMS)
    def whole_vector(term: int) -> np.ndarray:
        return np.bincount(*postings.of(term), minlength=size)

    def scores(queries: Sequence[str]) -> np.ndarray:
        found = np.zeros((len(queries), size))
        for total, terms in zip(found, wordpieces(queries), strict=True):
            for term, count in sorted(Counter(terms).items()):
                rows, weights = postings.of(term)
                if len(rows) > max(size * DENSE_SHARE, 1000):
                    total += whole_vector(term) if count == 1 else count * whole_vector(term)
                else:
                    np.add.at(total, rows, count * weights)
        return found

    return scores


def postings_of(texts: Sequence[Sequence[int]], vocabulary: int) -> Postings:
    """`texts` has each row's terms."""
    size, lengths = len(texts), np.array([len(text) for text in texts])
    occurrences = np.fromiter(chain.from_iterable(texts), np.int64, lengths.sum())
    pairs, counts = np.unique(occurrences * size + np.repeat(np.arange(size), lengths), return_counts=True)
    terms, rows = np.divmod(pairs, size)
    frequency = np.bincount(terms, minlength=vocabulary)
    if (idf := _okapi_idf(frequency, size)) is None:
        idf = np.log((size + 1) / (frequency + 0.5))  # Lucene's, which is always positive
    relative_length = lengths[rows] / (lengths.mean() or 1)
    weights = idf[terms] * (counts * (K1 + 1) / (counts + K1 * (1 - B + B * relative_length)))
    return Postings(np.concatenate([[0], np.cumsum(frequency)]), rows.astype(np.int32), weights)


def _okapi_idf(frequency: np.ndarray, rows: int) -> np.ndarray | None:
    """A term in more than half of the rows gets a share of the mean instead of a negative weight.

    None where that mean is not positive either, as in a tiny pool: a match would count against a row.
    """
    idf = np.log(rows - frequency + 0.5) - np.log(frequency + 0.5)
    mean = idf[frequency > 0].mean() if frequency.any() else 0
    return np.where(idf < 0, EPSILON * mean, idf) if mean > 1e-12 else None


def _stored(texts: Sequence[str], wordpieces: Wordpieces) -> Postings:
    method = WORDPIECES_COMMIT, K1, B, EPSILON, METHODS_VERSION, Postings._fields
    path = cache_dir("bm25") / f"{digest_all([method, *texts])}.npz"
    with suppress(*DAMAGED), np.load(path) as arrays:
        return Postings(*(arrays[name] for name in Postings._fields))
    postings = postings_of(wordpieces(texts), wordpieces.count)
    with atomic(path) as file:
        np.savez(file, **postings._asdict())
    return postings
