"""Okapi BM25 with rank-bm25's defaults, as a sparse matrix product."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from icltools.errors import UserError, first_line
from icltools.files import atomic, cache_dir
from icltools.hashing import digest_all
from icltools.options import Options
from icltools.retrieval.ranked import Scorer, top_matches
from icltools.retrieval.selection import Method
from icltools.tasks.pool import Pool

WORDPIECES = "google-bert/bert-base-uncased"
K1, B, EPSILON = 1.5, 0.75, 0.25


def retriever(options: Options) -> Method:
    """Okapi BM25 over BERT's uncased wordpieces, with no stop list."""
    return top_matches(options, index)


def index(pool: Pool) -> Scorer:
    texts = [row.text for row in pool.rows]
    matrix = weights(_counts([_remembered(text) for text in texts])) if pool.derived else _stored(texts)
    return lambda queries: (_counts(wordpieces(queries)) @ matrix).toarray()


def weights(counts: Any) -> Any:
    """From rows by terms of counts, to terms by rows of what each occurrence in a query adds."""
    rows, terms = counts.shape
    frequency = np.bincount(counts.indices, minlength=terms)
    idf = np.log(rows - frequency + 0.5) - np.log(frequency + 0.5)
    if counts.nnz:  # a term in more than half of the rows gets a share of the mean instead
        idf = np.where(idf < 0, EPSILON * idf[frequency > 0].mean(), idf)
    lengths = counts.sum(axis=1)
    relative = np.repeat(lengths, np.diff(counts.indptr)) / (lengths.mean() or 1)
    values = idf[counts.indices] * (counts.data * (K1 + 1) / (counts.data + K1 * (1 - B + B * relative)))
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape).T.tocsr()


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
        loaded = Tokenizer.from_file(hf_hub_download(WORDPIECES, "tokenizer.json"))
    except OSError as error:
        raise UserError(
            f"cannot load the tokenizer of {WORDPIECES} ({first_line(error)}); run `icl fetch` when online"
        ) from error
    loaded.encode_special_tokens = True  # "[SEP]" in a row is text
    return loaded


def _stored(texts: Sequence[str]) -> Any:
    path = cache_dir("bm25") / f"{digest_all([WORDPIECES, K1, B, EPSILON, *texts])}.npz"
    if not path.exists():
        with atomic(path) as file:
            sparse.save_npz(file, weights(_counts(wordpieces(texts))), compressed=False)
    return sparse.load_npz(path)


@lru_cache(maxsize=2**19)
def _remembered(text: str) -> list[int]:
    return tokenizer().encode(text, add_special_tokens=False).ids


def _counts(rows: Sequence[Sequence[int]]) -> Any:
    starts = np.cumsum([0, *map(len, rows)])
    terms = np.fromiter(chain.from_iterable(rows), np.int32, starts[-1])
    counts = sparse.csr_array((np.ones(len(terms)), terms, starts), (len(rows), tokenizer().get_vocab_size()))
    counts.sum_duplicates()
    return counts
