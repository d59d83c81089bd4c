"""Okapi BM25 with rank-bm25's defaults, over BERT's uncased wordpieces."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from icltools.core.errors import UserError, first_line
from icltools.core.files import DAMAGED, atomic, cache_dir
from icltools.core.hashing import digest_all
from icltools.core.traits import declares
from icltools.data.records import METHODS_VERSION
from icltools.data.tasks.pool import Pool
from icltools.system.retrieval.ranked import RankedOptions, Scorer, top_matches
from icltools.system.retrieval.selection import Method

WORDPIECES = "google-bert/bert-base-uncased"
WORDPIECES_COMMIT = "86b5e0934494bd15c9632b12f734a8a67f723594"
"""Fixed, so that the setup need not name it."""
TEXTS_AT_ONCE, MOST_REMEMBERED = 4096, 2**19


class Wordpieces:
    def __init__(self, path: Path) -> None:
        from tokenizers import Tokenizer

        self.path, self.tokenizer = path, Tokenizer.from_file(str(path))
        self.tokenizer.encode_special_tokens = True  # "[SEP]" in a row is text
        self.count = self.tokenizer.get_vocab_size()
        self._known: dict[str, list[int]] = {}

    def __call__(self, texts: Sequence[str]) -> list[list[int]]:
        terms = []
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            batch = list(texts[start : start + TEXTS_AT_ONCE])
            terms += [
                found.ids for found in self.tokenizer.encode_batch_fast(batch, add_special_tokens=False)
            ]
        return terms

    def remembered(self, texts: Sequence[str]) -> list[list[int]]:
        """For an attack on the pool, which has much the same rows indexed again and again."""
        if len(self._known) > MOST_REMEMBERED:
            self._known.clear()
        new = [text for text in texts if text not in self._known]
        self._known.update(zip(new, self(new), strict=True))
        return [self._known[text] for text in texts]


@cache
def from_the_hub() -> Wordpieces:
    from huggingface_hub import hf_hub_download

    try:
        return Wordpieces(Path(hf_hub_download(WORDPIECES, "tokenizer.json", revision=WORDPIECES_COMMIT)))
    except OSError as error:
        raise UserError(
            f"cannot load the tokenizer of {WORDPIECES} ({first_line(error)}); run `icl fetch` when online"
        ) from error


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
