"""Cosine similarity under any sentence-transformers model. SBERT and Instructor are presets."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np

from icltools.core.declared import Option
from icltools.core.errors import log
from icltools.core.files import DAMAGED, atomic, cache_dir
from icltools.core.hashing import digest, digest_all
from icltools.core.traits import declares
from icltools.data.tasks.pool import Pool
from icltools.models.embedder import MINILM, Embedder, default_prompt, full_name
from icltools.models.naming import content_name
from icltools.system.retrieval.ranked import RankedOptions, Scorer, top_matches
from icltools.system.retrieval.selection import Method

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
    from icltools.models.local.loading import commit_of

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


class VectorStore:
    def __init__(self, folder: Path, embed: Callable[[Sequence[str]], np.ndarray]) -> None:
        self._folder, self._embed = folder, embed
        self._known: dict[str, np.ndarray] = {}

    def get(self, texts: Sequence[str], *, persist: bool) -> np.ndarray:
        missing = {digest(text): text for text in texts if text not in self._known}
        for path in sorted(self._folder.glob("*.npz")) if missing else ():
            with suppress(*DAMAGED), np.load(path) as shard:
                found = [(i, key) for i, key in enumerate(shard["keys"].tolist()) if key in missing]
                if found:
                    vectors = shard["vectors"]
                    self._known.update({missing.pop(key): vectors[i] for i, key in found})
        if missing:
            vectors = self._embed(list(missing.values()))
            self._known.update(zip(missing.values(), vectors, strict=True))
            if persist:
                with atomic(self._folder / f"{digest_all(missing)}.npz") as file:
                    np.savez(file, keys=np.array(list(missing)), vectors=vectors)
        return np.stack([self._known[text] for text in texts])
