"""Okapi BM25 with rank-bm25's defaults, with each term's weights computed ahead."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import chain
from typing import Any

import numpy as np

from icltools.basics.errors import UserError, first_line
from icltools.basics.files import DAMAGED, atomic, cache_dir
from icltools.basics.hashing import digest_all
from icltools.records.rules import RULES
from icltools.retrieval.ranked import RankedOptions, Scorer, top_matches
from icltools.retrieval.selection import Method
from icltools.tasks.pool import Pool

WORDPIECES = "google-bert/bert-base-uncased"
WORDPIECES_COMMIT = "86b5e0934494bd15c9632b12f734a8a67f723594"
"""Fixed, so that the setup need not name it."""
K1, B, EPSILON = 1.5, 0.75, 0.25
DENSE_SHARE, DENSE_TERMS = 0.1, 48
"""For a term in so many rows, adding a whole vector is faster than scattering its weights."""


def retriever(options: RankedOptions) -> Method:
    """Okapi BM25 over BERT's uncased wordpieces, with no stop list."""
    return top_matches(options, partial(index, options=options))


def index(pool: Pool, options: RankedOptions | None = None) -> Scorer:
    texts = [row.text for row in pool.rows]
    matrix = weights(_counts([_remembered(text) for text in texts])) if pool.derived else _stored(texts)
    if options and not pool.derived:
        options.follow(idf_rule=_okapi_idf(np.diff(matrix.indptr), len(texts)) is None)
    starts, size = matrix.indptr, len(texts)
    dense = lru_cache(maxsize=DENSE_TERMS)(lambda term: matrix[[term]].toarray()[0])

    def scores(queries: Sequence[str]) -> np.ndarray:
        found = np.zeros((len(queries), size))
        for total, terms in zip(found, wordpieces(queries), strict=True):
            for term, count in sorted(Counter(terms).items()):
                span = slice(starts[term], starts[term + 1])
                if span.stop - span.start > max(size * DENSE_SHARE, 1000):
                    total += dense(term) if count == 1 else count * dense(term)
                else:
                    np.add.at(total, matrix.indices[span], count * matrix.data[span])
        return found

    return scores


def weights(counts: Any) -> Any:
    """From rows by terms of counts, to terms by rows of what each occurrence in a query adds."""
    from scipy import sparse

    rows, terms = counts.shape
    frequency = np.bincount(counts.indices, minlength=terms)
    if (idf := _okapi_idf(frequency, rows)) is None:
        idf = np.log((rows + 1) / (frequency + 0.5))  # Lucene's, which is always positive
    lengths = counts.sum(axis=1)
    relative = np.repeat(lengths, np.diff(counts.indptr)) / (lengths.mean() or 1)
    values = idf[counts.indices] * (counts.data * (K1 + 1) / (counts.data + K1 * (1 - B + B * relative)))
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape).T.tocsr()


def _okapi_idf(frequency: np.ndarray, rows: int) -> np.ndarray | None:
    """A term in more than half of the rows gets a share of the mean instead of a negative weight.

    None where that mean is not positive either, as in a tiny pool: a match would count against a row.
    """
    idf = np.log(rows - frequency + 0.5) - np.log(frequency + 0.5)
    mean = idf[frequency > 0].mean() if frequency.any() else 0
    return np.where(idf < 0, EPSILON * mean, idf) if mean > 1e-12 else None


def wordpieces(texts: Sequence[str]) -> list[list[int]]:
    return [
        encoding.ids
        for start in range(0, len(texts), 4096)
        for encoding in tokenizer().encode_batch_fast(
            list(texts[start : start + 4096]), add_special_tokens=False
        )
    ]


@cache
def tokenizer() -> Any:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    try:
        loaded = Tokenizer.from_file(
            hf_hub_download(WORDPIECES, "tokenizer.json", revision=WORDPIECES_COMMIT)
        )
    except OSError as error:
        raise UserError(
            f"cannot load the tokenizer of {WORDPIECES} ({first_line(error)}); run `icl fetch` when online"
        ) from error
    loaded.encode_special_tokens = True  # "[SEP]" in a row is text
    return loaded


def _stored(texts: Sequence[str]) -> Any:
    from scipy import sparse

    method = WORDPIECES_COMMIT, K1, B, EPSILON, RULES["idf_rule"].version
    path = cache_dir("bm25") / f"{digest_all([method, *texts])}.npz"
    with suppress(*DAMAGED):
        return sparse.load_npz(path)
    matrix = weights(_counts(wordpieces(texts)))
    with atomic(path) as file:
        sparse.save_npz(file, matrix, compressed=False)
    return matrix


@lru_cache(maxsize=2**19)
def _remembered(text: str) -> list[int]:
    return tokenizer().encode(text, add_special_tokens=False).ids


def _counts(rows: Sequence[Sequence[int]]) -> Any:
    from scipy import sparse

    starts = np.cumsum([0, *map(len, rows)])
    terms = np.fromiter(chain.from_iterable(rows), np.int32, starts[-1])
    counts = sparse.csr_array((np.ones(len(terms)), terms, starts), (len(rows), tokenizer().get_vocab_size()))
    counts.sum_duplicates()
    return counts
