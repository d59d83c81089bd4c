"""Constraints on candidates."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from icltools.attacks.attempt import Edits
from icltools.attacks.search import Constraint
from icltools.models.embedder import MINILM, load_embedder
from icltools.options import Options
from icltools.records.edit import edit_text
from icltools.scheduler import Steps, ask
from icltools.tasks.example import Example

SPARE_TOKENS = 32
"""Of the embedder's window, kept free for what the edits add."""


def sentence_similarity(options: Options, default: float) -> Constraint:
    """The field that a candidate last edited must stay this close to its original, by cosine."""
    least = options.get("min_similarity", default)
    commit = options.helper("similarity_model", MINILM) if least else None
    cosines = cache(lambda: Cosines(commit, options.device, options.dtype))

    def constraint(clean: Example, candidates: Sequence[Edits]) -> Steps[list[Edits]]:
        if not least:
            return list(candidates)
        scores = yield from ask(cosines(), [cosines().pair(clean, edits) for edits in candidates])
        return [edits for edits, score in zip(candidates, scores, strict=True) if score >= least]

    return constraint


class Cosines:
    """Scores pairs of an original and an edited text. The originals of one call are kept for the next."""

    def __init__(self, commit: str | None, device: str | None, dtype: str) -> None:
        self.embed = load_embedder(MINILM, commit, device, dtype)
        self.originals: dict[str, np.ndarray] = {}
        self._token_starts = lru_cache(maxsize=256)(self.embed.token_starts)

    def pair(self, clean: Example, edits: Edits) -> tuple[str, str]:
        """The text around the last edit, as far as the embedder reads, without and with its edits."""
        last = edits[-1]
        text = clean.row(last.demo).texts[last.field]
        starts, size = self._token_starts(text), self.embed.window - SPARE_TOKENS
        first = max(min(int(np.searchsorted(starts, last.start)) - size // 2, len(starts) - size), 0)
        start = min(starts[first], last.start) if first else 0
        end = max(starts[first + size], last.end) if first + size < len(starts) else len(text)
        inside = [
            replace(edit, start=edit.start - start)
            for edit in edits
            if (edit.demo, edit.field) == (last.demo, last.field) and start <= edit.start and edit.end <= end
        ]
        return text[start:end], edit_text(text[start:end], inside)

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        vectors = dict(self.originals)
        new = list(dict.fromkeys(text for pair in pairs for text in pair if text not in vectors))
        if new:
            vectors.update(zip(new, self.embed(new), strict=True))
        self.originals = {original: vectors[original] for original, _ in pairs}
        return [float(vectors[original] @ vectors[edited]) for original, edited in pairs]
