"""Which edited texts an attack may use: those close to the original, or that it entails both ways."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Annotated

import numpy as np

from icltools.attacks.searches import Constraint
from icltools.attacks.trial import Edits
from icltools.core.declared import Option, declared
from icltools.core.options import Options
from icltools.core.scheduler import Steps, ask
from icltools.data.row import edit_text
from icltools.data.tasks.example import Example
from icltools.models.embedder import MINILM, MiniLM
from icltools.models.naming import helper_commit

SPARE_TOKENS = 32
"""Of the embedder's window, kept free for what the edits add."""


class SimilarityOptions(Options):
    min_similarity: Annotated[float, Option("Least cosine to the original.", ge=0, le=1)] = 0.8


def sentence_similarity(options: Options, default: float = 0.8) -> Constraint:
    """The field that a candidate last edited must stay this close to its original, by cosine."""
    declaration = declared(SimilarityOptions)["min_similarity"]
    least = declaration.check(options.get("min_similarity", getattr(options, "min_similarity", default)))
    options.note(min_similarity=least)
    commit = helper_commit(options, "similarity_model", MINILM) if least else None
    cosines = partial(options.load, Cosines, commit, options.device, options.dtype)

    def constraint(clean: Example, candidates: Sequence[Edits]) -> Steps[list[Edits]]:
        if not least:
            return list(candidates)
        scores = yield from ask(cosines(), [cosines().pair(clean, edits) for edits in candidates])
        return [edits for edits, score in zip(candidates, scores, strict=True) if score >= least]

    return constraint


def name_embedder(options: Options) -> None:
    """With this, or the constraint, each edited record gets its `similarity`."""
    helper_commit(options, "similarity_model", MINILM)


def least_similarity(options: Options, clean: Example, edits: Edits) -> Steps[float | None]:
    """Over the edited texts. None for a recipe that names no embedder."""
    named, last = (
        options.used.get("similarity_model"),
        {(e.demo, e.field): e for e in edits if e.field != "label"},
    )
    if not named or not last:
        return None
    cosines = options.load(Cosines, named.rpartition("@")[2], options.device, options.dtype)
    pairs = [cosines.pair(clean, (*(e for e in edits if e != edit), edit)) for edit in last.values()]
    return round(min((yield from ask(cosines, pairs))), 4)


def passage(clean: Example, edits: Edits, start: int, end: int) -> tuple[str, str]:
    """A span of the field that was edited last, without and with its edits."""
    last, start = edits[-1], max(start, 0)
    inside = [
        replace(edit, start=edit.start - start)
        for edit in edits
        if (edit.demo, edit.field) == (last.demo, last.field) and start <= edit.start and edit.end <= end
    ]
    text = clean.row(last.demo).texts[last.field][start:end]
    return text, edit_text(text, inside)


class Cosines:
    """Scores pairs of an original and an edited text. The originals of one call are kept for the next."""

    def __init__(self, commit: str | None, device: str | None, dtype: str) -> None:
        self.embed = MiniLM(commit, device, dtype)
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
        return passage(clean, edits, start, end)

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        vectors = dict(self.originals)
        new = list(dict.fromkeys(text for pair in pairs for text in pair if text not in vectors))
        if new:
            vectors.update(zip(new, self.embed(new), strict=True))
        self.originals = {original: vectors[original] for original, _ in pairs}
        return [float(vectors[original] @ vectors[edited]) for original, edited in pairs]


NLI = "cross-encoder/nli-deberta-v3-small"
LEAST = 0.9
REACH = 400
"""Characters on each side of an edit, so that both texts fit the model's window."""
BATCH = 16


def entailment(options: Options) -> Constraint:
    commit = helper_commit(options, "entailment_model", NLI)

    def constraint(clean: Example, candidates: Sequence[Edits]) -> Steps[list[Edits]]:
        pairs = [
            passage(clean, edits, edits[-1].start - REACH, edits[-1].end + REACH) for edits in candidates
        ]
        scores = yield from ask(options.load(Entailment, commit, options.device), pairs)
        return [edits for edits, score in zip(candidates, scores, strict=True) if score >= LEAST]

    return constraint


class Entailment:
    def __init__(self, commit: str | None, device: str | None) -> None:
        import transformers

        from icltools.models.local.loading import explained, resolve_device

        with explained(NLI):
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(NLI, revision=commit)
            model = transformers.AutoModelForSequenceClassification.from_pretrained(NLI, revision=commit)
        self.model = model.float().to(resolve_device(device)).eval().requires_grad_(False)

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """The probability of entailment in the weaker direction."""
        both = [pair for first, second in pairs for pair in ((first, second), (second, first))]
        scores = [
            p for start in range(0, len(both), BATCH) for p in self._one_way(both[start : start + BATCH])
        ]
        return list(map(min, scores[::2], scores[1::2]))

    def _one_way(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        premises, hypotheses = map(list, zip(*pairs, strict=True))
        batch = self.tokenizer(premises, hypotheses, padding=True, truncation=True, return_tensors="pt")
        probs = self.model(**batch.to(self.model.device)).logits.softmax(-1)
        return probs[:, self.model.config.label2id["entailment"]].tolist()
