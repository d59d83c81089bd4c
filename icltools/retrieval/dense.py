"""Cosine similarity under any sentence-transformers model. SBERT and Instructor are presets."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np

from icltools.backends.embedder import MINILM, Embedder, default_prompt, full_name
from icltools.backends.naming import content_name
from icltools.basics.errors import log
from icltools.basics.files import cache_dir
from icltools.basics.hashing import digest
from icltools.parts.declared import Option
from icltools.parts.traits import declares
from icltools.retrieval.ranked import RankedOptions, Scorer, top_matches
from icltools.retrieval.selection import Method
from icltools.retrieval.vectors import VectorStore
from icltools.tasks.pool import Pool

INSTRUCTOR = "hkunlp/instructor-large"

Prompts = tuple[str, str]
"""For the pool's rows, and for queries."""


class EmbedderOptions(RankedOptions):
    embedder: Annotated[str | Path, Option("A sentence-transformers model or folder.")]
    embedder_revision: Annotated[str | None, Option("Its branch, tag or commit.")] = None


class DenseOptions(EmbedderOptions):
    pool_prompt: Annotated[str, Option("Text before each row of the pool.")] = ""
    query_prompt: Annotated[str, Option("Text before each query.")] = ""


class SbertOptions(EmbedderOptions):
    embedder = MINILM


class InstructorOptions(EmbedderOptions):
    embedder = INSTRUCTOR


EMBEDS = declares(libraries=["torch", "sentence_transformers"])


@EMBEDS
def retriever(options: DenseOptions) -> Method:
    """Any sentence-transformers model (--embedder), with optional prompts."""
    return _method(options, lambda _: (options.pool_prompt, options.query_prompt))


@EMBEDS
def sbert(options: SbertOptions) -> Method:
    """Cosine similarity under all-MiniLM-L6-v2."""
    return _method(options, lambda _: ("", ""))


@EMBEDS
def instructor(options: InstructorOptions) -> Method:
    """Cosine similarity under instructor-large, with its instructions."""
    return _method(options, instructions, pool_prompt=False)


def instructions(pool: Pool) -> Prompts:
    opening = f"Represent the {'document' if len(pool.task.fields) > 1 else 'sentence'}"
    return f"{opening} for retrieval: ", f"{opening} for retrieving support documents: "


def _method(options: EmbedderOptions, prompts: Callable[[Pool], Prompts], pool_prompt: bool = True) -> Method:
    from icltools.backends.local.loading import commit_of

    name = full_name(str(options.embedder))
    options.note(embedder=content_name(name))
    if commit := commit_of(name, options.embedder_revision):
        options.note(embedder_revision=commit)
    if usual := default_prompt(name, commit):
        options.note(default_prompt=usual)
    identity = content_name(name), commit, pool_prompt
    warned = set()

    def embed(texts: Sequence[str], prompt: str, kind: str) -> np.ndarray:
        embedder = options.keeper.keep(
            (identity, options.device), lambda: Embedder(name, commit, options.device, "fp32", pool_prompt)
        )
        if kind not in warned and (count := embedder.count_truncated(texts, prompt)):
            warned.add(kind)
            log.warning("%s reads only the start of %d of %d %s", name, count, len(texts), kind)
        return embedder(texts, prompt)

    @cache
    def store(prompt: str) -> VectorStore:
        folder = cache_dir("embeddings", digest(identity, prompt))
        return VectorStore(folder, lambda texts: embed(texts, prompt, "pool rows"))

    def index(pool: Pool) -> Scorer:
        for_rows, for_queries = (prompt or usual for prompt in prompts(pool))
        vectors = store(for_rows).get([row.text for row in pool.rows], persist=not pool.derived)
        # Rounded, so that rows with one text tie and fall back on their ids.
        return lambda texts: (
            (embed(texts, for_queries, "queries read so far") @ vectors.T).astype(float).round(6)
        )

    return top_matches(options, index)
