"""Chooses the engine: the tree, else linear reuse, else plain passes. Each must pass a check."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from icltools.core.errors import first_line, log
from icltools.models.base import Scores
from icltools.models.local import attention
from icltools.models.local.engine import Engine, Request
from icltools.models.local.linear import LinearEngine
from icltools.models.local.plain import PlainEngine
from icltools.models.local.tokens import Tokens
from icltools.models.local.tree import TreeEngine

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
    batch_tokens = batch_tokens or default_batch_tokens(model)
    reference, config, half = (
        PlainEngine(model, batch_tokens),
        model.config.get_text_config(),
        len(sample) // 2,
    )
    if plain:
        return reference
    if not attention.has_fixed_prefixes(model.config):
        log.warning("this model's positions depend on the prompt's length; using the plain engine")
        return reference
    kinds = [TreeEngine, LinearEngine] if model.config.model_type in attention.FAMILIES else [LinearEngine]
    for kind in kinds:
        engine: Any = kind(model, batch_tokens, 4 * len(sample))
        if _agree(engine, reference, sample[:half], sample, sample[:half] + sample[2:half]):
            size = cache_mb * 2**20 if cache_mb else _cache_bytes(model)
            per_token = (
                engine.cache.bytes_per_token if kind is TreeEngine else _bytes_per_token(model, config)
            )
            engine.reset(max(min(size // per_token, MAX_CACHE_TOKENS), 1))
            window = min(filter(None, (getattr(config, name, None) for name in WINDOWS)), default=None)
            return _Watched(engine, reference, window) if window else engine
    return reference


def default_batch_tokens(model: Any) -> int:
    return CPU_BATCH_TOKENS if model.device.type == "cpu" else GPU_BATCH_TOKENS


class _Watched:
    """An engine, for a model whose attention has a window or chunks, which a short sample does not reach.

    It is checked again on the first prompt past the window, and as prompts grow. A run whose prompts all fit
    pays nothing, where a check at load would cost a pass over thousands of tokens.
    """

    def __init__(self, engine: TreeEngine | LinearEngine, reference: PlainEngine, window: int) -> None:
        self._engine, self._reference, self._checked = engine, reference, float(window)
        self.name, self.capacity = engine.name, engine.capacity

    def __call__(self, requests: Sequence[Request]) -> list[Scores]:
        if self.name == self._engine.name:
            results = self._engine(requests)
            longest = max((request.context for request in requests), key=len, default=())
            if len(longest) <= self._checked:
                return results
            self._checked = len(longest) * RECHECK_GROWTH
            if _agree(self._engine, self._reference, longest):
                return results
            self._engine.reset(1)
            self.name, self.capacity = self._reference.name, math.inf
        return self._reference(requests)


def _agree(engine: TreeEngine | LinearEngine, reference: PlainEngine, *contexts: Tokens) -> bool:
    if fault := _disagreement(
        engine, reference, [Request(context, distribution=True) for context in contexts]
    ):
        log.warning(
            "the %s engine failed its check on this model (%s); using a slower one", engine.name, fault
        )
    return not fault


def _disagreement(
    engine: TreeEngine | LinearEngine, reference: PlainEngine, requests: Sequence[Request]
) -> str | None:
    try:
        packed = engine(requests[:1]) + engine(requests[1:])  # the others branch from a cached prefix
    except (RuntimeError, TypeError, ValueError, LookupError, AttributeError, NotImplementedError) as error:
        return first_line(error)
    ours, theirs = (
        torch.stack([result.distribution for result in results if result.distribution is not None])
        for results in (packed, reference(requests))
    )
    error_size = ((ours - theirs).abs() * theirs.exp()).sum(-1).max().item()
    # In 8 bits, a token's rounding depends on the others in its batch.
    exact = engine.model.dtype == torch.float32 and not getattr(engine.model, "is_quantized", False)
    tolerance = 1e-3 if exact else 0.3
    return None if error_size <= tolerance else f"log-probabilities differ by {error_size:.2g}"


def _bytes_per_token(model: Any, config: Any) -> int:
    return 2 * config.num_hidden_layers * config.hidden_size * model.dtype.itemsize


def _cache_bytes(model: Any) -> int:
    """Each layer's cache lies with that layer, so the GPU with the least room sets the size."""
    gpus = {parameter.device for parameter in model.parameters() if parameter.device.type == "cuda"}
    return min(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus) // 2 * len(gpus) if gpus else CPU_CACHE_BYTES
