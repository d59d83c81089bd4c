"""Chooses the engine: the tree where it is known and seen to be exact, else plain forward passes."""

from typing import Any

import torch

from icltools.errors import first_line, log
from icltools.models.attention import packable
from icltools.models.engine import Engine, Request
from icltools.models.plain import PlainEngine
from icltools.models.tokens import Tokens
from icltools.models.tree import TreeEngine

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 1024, 4096
CPU_CACHE_BYTES = 640 * 2**20
MAX_CACHE_TOKENS = 2**17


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
    if fault := _disagreement(tree, reference, sample):
        log.warning("the prefix engine failed its check on this model (%s); using the plain engine", fault)
        return reference
    size = cache_mb * 2**20 if cache_mb else _cache_bytes(model.device)
    tree.reset(max(min(size // tree.cache.bytes_per_token, MAX_CACHE_TOKENS), 1))
    return tree


def _disagreement(tree: TreeEngine, reference: PlainEngine, sample: Tokens) -> str | None:
    half = len(sample) // 2
    contexts = (sample[:half], sample, sample[:half] + sample[2:half])
    requests = [Request(context, distribution=True) for context in contexts]
    try:
        packed = tree(requests[:1]) + tree(requests[1:])  # two branches of a cached prefix
    except (RuntimeError, TypeError, ValueError, KeyError, AttributeError) as error:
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
