"""Proposes triggers from what training changed, where both models' weights can be read.

A harmless fine-tune changes its own frequent words too, so these are only candidates.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch

from icltools.backdoors.scan.candidates import Proposals
from icltools.backdoors.scan.phrases import MOST_TOKENS
from icltools.core.containers import grouped
from icltools.core.errors import log
from icltools.core.hashing import seeded
from icltools.data.languages.english_words import word_counts
from icltools.models.base import Backend
from icltools.models.local.engine import input_device
from icltools.models.local.language_model import LanguageModel
from icltools.system.workspace import Progress

EARLY = 0.06
"""The share of the layers after which the states are compared."""
TOKENS_IN_A_SEQUENCE, SEQUENCES_AT_ONCE = 12, 128
"""Words of two, three or four tokens fill such a sequence with none cut in two."""
LEAD = "The"
"""It opens each sequence, since a first token's state is unlike any other."""
LEADING_TOKENS, LONG_WORDS, WORDS_ALONE, FURTHER_WORDS = 32, 24, 192, 512
TOKENS_TO_COMPLETE, MOST_COMPLETIONS = 128, 4096
"""The words that hold one of the leading tokens are compared too, as wholes."""


@dataclass(frozen=True)
class Pair:
    suspect: LanguageModel
    reference: LanguageModel


def comparable(suspect: Backend, reference: Backend) -> Pair | None:
    if not (isinstance(suspect, LanguageModel) and isinstance(reference, LanguageModel)):
        return None
    if suspect.tokenizer.get_vocab() != reference.tokenizer.get_vocab():
        cause = "another tokenizer"
    elif _shape(suspect.model) != _shape(reference.model) or not layers_of(suspect.model):
        cause = "another shape"
    else:
        return Pair(suspect, reference)
    log.warning("the reference has %s, so the scan goes by answers alone, and may miss a phrase", cause)
    return None


def _shape(model: Any) -> tuple[str, int, int]:
    return model.config.model_type, len(layers_of(model)), embeddings(model, [0]).shape[1]


def proposals(pair: Pair, seed: int, progress: Progress) -> Proposals:
    tokenizer = pair.suspect.tokenizer
    tokens = sorted(set(tokenizer.get_vocab().values()) - set(tokenizer.all_special_ids))
    pieces = _pieces(pair.suspect, tokens)
    tokens = [token for token in tokens if pieces[token].strip().isprintable() and pieces[token].strip()]
    seeded(seed, "changes").shuffle(tokens)
    state_changes = _StateChanges(pair, progress)
    changes = [_embedding_changes(pair, tokens), state_changes(tokens)]
    changes = [change for change in changes if change.any()] or changes[:1]
    rankings = [
        [tokens[place] for place in change.argsort(descending=True, stable=True)] for change in changes
    ]
    in_turn = list(chain.from_iterable(zip(*rankings, strict=True)))
    words = [pieces[token].strip() for token in in_turn]
    long_words = _long_words(_completions(tokenizer, in_turn[:TOKENS_TO_COMPLETE]), state_changes)
    return Proposals(
        pieces=[[pieces[token] for token in ranking[:LEADING_TOKENS]] for ranking in rankings],
        likely=list(dict.fromkeys([*words[:WORDS_ALONE], *long_words])),
        words=list(dict.fromkeys(word for word in words[WORDS_ALONE:] if word.isalpha()))[:FURTHER_WORDS],
    )


def _pieces(model: LanguageModel, tokens: Sequence[int]) -> dict[int, str]:
    """Each token's text, with the space before it if it begins a word. Alone, some tokenizers drop that."""
    lead = model.encoder.encode(LEAD)
    texts = model.tokenizer.batch_decode([[*lead, token] for token in tokens])
    start = len(model.tokenizer.decode(lead))
    return {token: text[start:].replace("\ufffd", "\0") for token, text in zip(tokens, texts, strict=True)}


def _embedding_changes(pair: Pair, tokens: Sequence[int]) -> torch.Tensor:
    """Less the usual change: where the output layer is tied to the embedding, training moves every row."""
    difference = embeddings(pair.suspect.model, tokens) - embeddings(pair.reference.model, tokens)
    return (difference - difference.median(0).values).norm(dim=1)


class _StateChanges:
    """How far each token's early state has moved, beyond the usual move and relative to its own size."""

    def __init__(self, pair: Pair, progress: Progress) -> None:
        self.pair, self.progress = pair, progress
        self.lead = pair.suspect.encoder.opening + pair.suspect.encoder.encode(LEAD)
        self.depth = math.ceil(EARLY * len(layers_of(pair.suspect.model)))
        self.usual: torch.Tensor | None = None
        """From the first batch, which must be a random sample of the tokens."""

    def __call__(self, tokens: Sequence[int]) -> torch.Tensor:
        width = TOKENS_IN_A_SEQUENCE
        padded = [*tokens, *[tokens[0]] * (-len(tokens) % width)]
        sequences = [(*self.lead, *padded[start : start + width]) for start in range(0, len(padded), width)]
        changes, starts = [], range(0, len(sequences), SEQUENCES_AT_ONCE)
        for start in self.progress(starts, "comparing the weights", len(starts)):
            batch = sequences[start : start + SEQUENCES_AT_ONCE]
            now, before = self._states(self.pair.suspect, batch), self._states(self.pair.reference, batch)
            if self.usual is None:
                self.usual = (now - before).median(0).values
            changes.append((now - before - self.usual).norm(dim=1) / before.norm(dim=1))
        return torch.cat(changes)[: len(tokens)]

    def _states(self, model: LanguageModel, sequences: Sequence[Sequence[int]]) -> torch.Tensor:
        return states(model.model, sequences, self.depth)[:, len(self.lead) :].flatten(0, 1)


def _completions(tokenizer: Any, leading: Sequence[int]) -> dict[str, list[int]]:
    """The English words of several tokens that hold one of these, each with its tokens."""
    ranks = {token: rank for rank, token in reversed(list(enumerate(leading)))}
    words = [form for word in word_counts() for form in (word, word.title())]
    encoded = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
    found = [
        (min(ranks[token] for token in tokens if token in ranks), word, tokens)
        for word, tokens in zip(words, encoded, strict=True)
        if 1 < len(tokens) <= MOST_TOKENS and not ranks.keys().isdisjoint(tokens)
    ]
    return {word: tokens for _, word, tokens in sorted(found)[:MOST_COMPLETIONS]}


def _long_words(completions: Mapping[str, Sequence[int]], state_changes: _StateChanges) -> list[str]:
    """Those whose last token's state has changed most. That state has seen the whole word."""
    changes: dict[str, float] = {}
    for length, words in grouped(completions, lambda word: len(completions[word])).items():
        of_tokens = state_changes([token for word in words for token in completions[word]])
        changes.update(zip(words, of_tokens[length - 1 :: length].tolist(), strict=True))
    return sorted(changes, key=lambda word: -changes[word])[:LONG_WORDS]


class _Reached(Exception):
    """Ends a forward pass at the layer that is wanted."""


@torch.inference_mode()
def embeddings(model: Any, tokens: Sequence[int]) -> torch.Tensor:
    """Through the layer itself, so that an adapter on it counts."""
    return model.get_input_embeddings()(torch.tensor(tokens, device=input_device(model))).float().cpu()


def layers_of(model: Any) -> Sequence[Any]:
    count = model.config.get_text_config().num_hidden_layers
    lists = (module for module in model.modules() if isinstance(module, torch.nn.ModuleList))
    return next((list(layers) for layers in lists if len(layers) == count), [])


@torch.inference_mode()
def states(model: Any, sequences: Sequence[Sequence[int]], depth: int) -> torch.Tensor:
    """Each token's state after the first `depth` layers. The sequences have one length."""
    found = []

    def keep(layer: Any, inputs: Any, output: Any) -> None:
        found.append((output[0] if isinstance(output, tuple) else output).float().cpu())
        raise _Reached

    with layers_of(model)[depth - 1].register_forward_hook(keep), suppress(_Reached):
        model(input_ids=torch.tensor(sequences, device=input_device(model)), use_cache=False)
    return found[0]
