"""Constraints on candidates."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from icltools.attacks.attempt import Edits
from icltools.attacks.search import Constraint
from icltools.models.embedder import MINILM, load_embedder
from icltools.options import Options
from icltools.records.edit import edit_text
from icltools.scheduler import Steps, ask
from icltools.tasks.example import Example


def sentence_similarity(options: Options, default: float) -> Constraint:
    """The field that a candidate last edited must stay this close to its original, by cosine."""
    least = options.get("min_similarity", default)
    cosines = cache(lambda: Cosines(options.device, options.dtype))

    def constraint(clean: Example, candidates: Sequence[Edits]) -> Steps[list[Edits]]:
        if not least:
            return list(candidates)
        pairs = []
        for edits in candidates:
            last = edits[-1]
            original = clean.row(last.demo).texts[last.field]
            here = [edit for edit in edits if (edit.demo, edit.field) == (last.demo, last.field)]
            pairs.append((original, edit_text(original, here)))
        scores = yield from ask(cosines(), pairs)
        return [edits for edits, score in zip(candidates, scores, strict=True) if score >= least]

    return constraint


class Cosines:
    """Scores pairs of an original and an edited text. The originals of one call are kept for the next."""

    def __init__(self, device: str | None, dtype: str) -> None:
        self.embed = load_embedder(MINILM, device, dtype)
        self.originals: dict[str, np.ndarray] = {}

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        vectors = dict(self.originals)
        new = list(dict.fromkeys(text for pair in pairs for text in pair if text not in vectors))
        if new:
            vectors.update(zip(new, self.embed(new), strict=True))
        self.originals = {original: vectors[original] for original, _ in pairs}
        return [float(vectors[original] @ vectors[edited]) for original, edited in pairs]
