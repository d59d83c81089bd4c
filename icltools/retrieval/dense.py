"""Cosine similarity under any sentence-transformers model. SBERT and Instructor are presets."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from icltools.errors import log
from icltools.files import cache_dir
from icltools.hashing import digest
from icltools.models.embedder import MINILM, load_embedder
from icltools.models.settings import content_name
from icltools.options import Options
from icltools.retrieval.ranked import Scorer, top_matches
from icltools.retrieval.selection import Method
from icltools.retrieval.vectors import VectorStore
from icltools.tasks.pool import Pool

INSTRUCTOR = "hkunlp/instructor-large"

Prompts = tuple[str, str]
"""For the pool's rows, and for queries."""


def retriever(options: Options) -> Method:
    """Any sentence-transformers model (--embedder), with optional prompts."""
    prompts = options.get("pool_prompt", ""), options.get("query_prompt", "")
    return _method(options, options.require("embedder"), lambda _: prompts)


def sbert(options: Options) -> Method:
    """Cosine similarity under all-MiniLM-L6-v2."""
    return _method(options, options.get("embedder", MINILM), lambda _: ("", ""))


def instructor(options: Options) -> Method:
    """Cosine similarity under instructor-large, with its instructions."""
    return _method(options, options.get("embedder", INSTRUCTOR), instructions, pool_prompt=False)


def instructions(pool: Pool) -> Prompts:
    opening = f"Represent the {'document' if len(pool.task.fields) > 1 else 'sentence'}"
    return f"{opening} for retrieval: ", f"{opening} for retrieving support documents: "


def _method(
    options: Options, name: str, prompts: Callable[[Pool], Prompts], pool_prompt: bool = True
) -> Method:
    from icltools.models.loading import commit_of

    options.used["embedder"] = content_name(name)
    if commit := commit_of(name, options.get("embedder_revision")):
        options.used["embedder_revision"] = commit
    identity = content_name(name), commit, pool_prompt
    warned = set()

    def embed(texts: Sequence[str], prompt: str, kind: str) -> np.ndarray:
        embedder = load_embedder(name, commit, options.device, pool_prompt=pool_prompt)
        if kind not in warned and (count := embedder.count_truncated(texts, prompt)):
            warned.add(kind)
            log.warning("%s reads only the start of %d of %d %s", name, count, len(texts), kind)
        return embedder(texts, prompt)

    @cache
    def store(prompt: str) -> VectorStore:
        folder = cache_dir("embeddings", digest(identity, prompt))
        return VectorStore(folder, lambda texts: embed(texts, prompt, "pool rows"))

    def index(pool: Pool) -> Scorer:
        for_rows, for_queries = prompts(pool)
        vectors = store(for_rows).get([row.text for row in pool.rows], persist=not pool.derived)
        # Rounded, so that rows with one text tie and fall back on their ids.
        return lambda texts: (
            (embed(texts, for_queries, "queries read so far") @ vectors.T).astype(float).round(6)
        )

    return top_matches(options, index)
