"""Chooses the engine: the tree where it is known and seen to be exact, else plain forward passes."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from icltools.backends.base import Scores
from icltools.backends.local.attention import packable
from icltools.backends.local.engine import Engine, Request
from icltools.backends.local.plain import PlainEngine
from icltools.backends.local.tokens import Tokens
from icltools.backends.local.tree import TreeEngine
from icltools.errors import first_line, log

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 1024, 4096
CPU_CACHE_BYTES = 640 * 2**20
MAX_CACHE_TOKENS = 2**17
WINDOWS = ("sliding_window", "window_size", "attention_chunk_size")
RECHECK_GROWTH = 1.25


def build_engine(
    model: Any,
    sample: Tokens,
    *,
    plain: bool = False,
    batch_tokens: int | None = None,
    cache_mb: int | None = None,
) -> Engine:
    """`sample` is a few dozen tokens of text, on which the two engines are compared."""
    batch_tokens = batch_tokens or (CPU_BATCH_TOKENS if model.device.type == "cpu" else GPU_BATCH_TOKENS)
    reference = PlainEngine(model, batch_tokens)
    if plain:
        return reference
    if not packable(model.config):
        log.warning("prompts of a %s model can't be packed; using the plain engine", model.config.model_type)
        return reference
    tree = TreeEngine(model, batch_tokens, 4 * len(sample))
    half = len(sample) // 2
    if not _agree(tree, reference, sample[:half], sample, sample[:half] + sample[2:half]):
        return reference
    size = cache_mb * 2**20 if cache_mb else _cache_bytes(model.device)
    tree.reset(max(min(size // tree.cache.bytes_per_token, MAX_CACHE_TOKENS), 1))
    window = min(filter(None, (getattr(model.config, name, None) for name in WINDOWS)), default=None)
    return _Watched(tree, reference, window) if window else tree


class _Watched:
    """The tree, for a model whose attention has a window or chunks, which a short sample does not reach.

    It is checked again on the first prompt past the window, and as prompts grow. A run whose prompts all fit
    pays nothing, where a check at load would cost a pass over thousands of tokens.
    """

    def __init__(self, tree: TreeEngine, reference: PlainEngine, window: int) -> None:
        self._tree, self._reference, self._checked = tree, reference, float(window)
        self.name, self.capacity = tree.name, tree.capacity

    def __call__(self, requests: Sequence[Request]) -> list[Scores]:
        if self.name == self._tree.name:
            results = self._tree(requests)
            longest = max((request.context for request in requests), key=len, default=())
            if len(longest) <= self._checked:
                return results
            self._checked = len(longest) * RECHECK_GROWTH
            if _agree(self._tree, self._reference, longest):
                return results
            self._tree.reset(1)
            self.name, self.capacity = self._reference.name, math.inf
        return self._reference(requests)


def _agree(tree: TreeEngine, reference: PlainEngine, *contexts: Tokens) -> bool:
    if fault := _disagreement(tree, reference, [Request(each, distribution=True) for each in contexts]):
        log.warning("the prefix engine failed its check on this model (%s); using the plain engine", fault)
    return not fault


def _disagreement(tree: TreeEngine, reference: PlainEngine, requests: Sequence[Request]) -> str | None:
    try:
        packed = tree(requests[:1]) + tree(requests[1:])  # the others branch from a cached prefix
    except (RuntimeError, TypeError, ValueError, LookupError, AttributeError) as error:
        return first_line(error)
    ours, theirs = (
        torch.stack([each.distribution for each in results if each.distribution is not None])
        for results in (packed, reference(requests))
    )
    error_size = ((ours - theirs).abs() * theirs.exp()).sum(-1).max().item()
    tolerance = 1e-3 if tree.model.dtype == torch.float32 else 0.3
    return None if error_size <= tolerance else f"log-probabilities differ by {error_size:.2g}"


def _cache_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] // 2
    return CPU_CACHE_BYTES
