"""BERT-Attack's candidates: what a masked language model sees at a word of the unmasked text."""

from functools import lru_cache
from typing import Any

import torch
import transformers

from icltools.attacks.words import Word
from icltools.models.local.loading import DTYPES, explained, resolve_device

BERT = "google-bert/bert-base-uncased"
MAX_PIECES = 4
CONTEXT_CHARACTERS = 480
"""No wordpiece is shorter than a character, so this much text always fits BERT's 512 positions."""


class MaskedModel:
    def __init__(self, commit: str | None, device: str | None, dtype: str, count: int) -> None:
        with explained(BERT):
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(BERT, revision=commit)
            model = transformers.AutoModelForMaskedLM.from_pretrained(
                BERT, revision=commit, dtype=DTYPES[dtype]
            )
        self.model, self.count = model.to(resolve_device(device)).eval(), count
        self._read = lru_cache(maxsize=256)(self._top_pieces)

    def __call__(self, word: Word) -> list[str]:
        start = (
            0 if len(word.sentence) <= CONTEXT_CHARACTERS else max(word.start - CONTEXT_CHARACTERS // 2, 0)
        )
        spans, scores, pieces = self._read(word.sentence[start : start + CONTEXT_CHARACTERS])
        first = word.start - start
        rows = [i for i, (a, b) in enumerate(spans) if a < b and first <= a < first + len(word.text)]
        if not 0 < len(rows) <= MAX_PIECES:
            return []
        if len(rows) == 1:
            found = self.tokenizer.convert_ids_to_tokens(pieces[rows[0]].tolist())
            return [piece for piece in found if piece.isalpha()]
        return self._ranked(self._spellings(scores[rows].tolist(), pieces[rows].tolist()))

    @torch.inference_mode()
    def _top_pieces(self, text: str) -> tuple[Any, torch.Tensor, torch.Tensor]:
        encoded = self.tokenizer(
            text, return_offsets_mapping=True, split_special_tokens=True, truncation=True
        )
        logits = self.model(torch.tensor([encoded["input_ids"]], device=self.model.device)).logits[0]
        return encoded["offset_mapping"], *logits.float().log_softmax(-1).cpu().topk(self.count)

    def _spellings(self, scores: list[list[float]], pieces: list[list[int]]) -> list[list[int]]:
        """The likeliest sequences of pieces that form one word."""
        beam: list[tuple[float, list[int]]] = [(0.0, [])]
        for place, (row_scores, row_pieces) in enumerate(zip(scores, pieces, strict=True)):
            names = self.tokenizer.convert_ids_to_tokens(row_pieces)
            fitting = [
                (score, piece)
                for score, piece, name in zip(row_scores, row_pieces, names, strict=True)
                if name.startswith("##") == (place > 0) and name.removeprefix("##").isalpha()
            ]
            longer = [(total + score, [*start, piece]) for total, start in beam for score, piece in fitting]
            beam = sorted(longer, reverse=True)[: self.count]
        return [spelling for _, spelling in beam]

    @torch.inference_mode()
    def _ranked(self, spellings: list[list[int]]) -> list[str]:
        """By the model's perplexity on each word alone."""
        if not spellings:
            return []
        ids = torch.tensor(spellings, device=self.model.device)
        logits = self.model(ids).logits.float()
        losses = torch.nn.functional.cross_entropy(logits.transpose(1, 2), ids, reduction="none").mean(1)
        return [self.tokenizer.decode(spellings[i]) for i in losses.argsort(stable=True).tolist()]
