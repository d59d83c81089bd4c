"""Attention over the trie's KV cache, in place of a model's own.

The model computes queries, keys and values for the packed nodes as it always does. Only the step that mixes
them is replaced, so nothing else about an architecture is written again here.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from icltools.models.local.packing import Branch, blocks, common_prefix

IMPLEMENTATION = "icl_tree"
FAMILIES = {
    *("llama", "mistral", "mixtral", "gemma", "gemma2", "gemma3_text", "qwen2", "qwen3", "granite"),
    *("gemma3", "phi", "phi3", "olmo2", "olmo3", "smollm3", "qwen3_moe", "ministral", "starcoder2"),
    *("gpt2", "gpt_neo", "gptj", "gpt_neox", "opt"),
}
"""Those that the tests show to be exact."""
PRODUCT_ROWS = 256
"""So many rows of scores stay in the processor's cache."""
KEY_MULTIPLE = 32
"""Keys are padded to a multiple of this, since products of such sizes are faster."""
CALL_COST = {"cpu": 4_000, "gpu": 200_000}
"""What one attention call costs, in query-key pairs."""
LONG_PREFIX = 128
"""So many tokens before every row are worth a call of their own."""


def has_fixed_prefixes(config: Any) -> bool:
    """Some rotations depend on the length of the whole input, so that a prefix has no keys of its own."""
    text = config.get_text_config()
    rope = getattr(text, "rope_parameters", None) or getattr(text, "rope_scaling", None)
    return not any(kind in str(rope) for kind in ("dynamic", "longrope"))


class KVCache:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._layers: dict[Any, Tensor] = {}

    @property
    def bytes_per_token(self) -> int:
        return sum(store[0].nbytes for store in self._layers.values())

    def write(self, layer: Any, slots: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Store the packed nodes' keys and values. Gives the layer's store: slots, 2, heads, size."""
        if layer not in self._layers:
            self._layers[layer] = value.new_empty(self.capacity, 2, value.shape[1], value.shape[3])
        store = self._layers[layer]
        pairs = torch.stack((key[0].transpose(0, 1).to(value.dtype), value[0].transpose(0, 1)), dim=1)
        return store.index_copy_(0, slots, pairs)


class Step:
    """One forward pass over packed nodes."""

    def __init__(self, cache: KVCache, slots: np.ndarray, depth: np.ndarray, branches: list[Branch]) -> None:
        self.cache, self.slots, self.depth, self.branches = cache, slots, depth, branches
        self.prefix = torch.tensor(common_prefix(branches))
        self._layouts: dict[Any, tuple[Tensor, list[tuple[slice, Tensor, Tensor]]]] = {}

    def attend(
        self,
        layer: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float | None,
        window: int | None,
        softcap: float | None = None,
    ) -> Tensor:
        """Takes tensors of shape (1, heads, rows, size), and gives (1, rows, heads, size)."""
        _, heads, length, size = query.shape
        shared = value.shape[1]
        repeats = heads // shared
        # On a CPU in bf16 without AMX, two products take half the time of the fused kernel, but round the
        # scores. That costs Llama models no accuracy. Others, such as GPT-Neo, have far larger scores.
        rounded = value.is_cpu and value.dtype == torch.bfloat16 and layer.config.model_type == "llama"
        fused = not softcap and (not rounded or torch.cpu._is_amx_tile_supported())
        split = fused and value.is_cpu and not window and len(self.prefix) >= LONG_PREFIX
        slots, layout = self._layout(window, repeats, value, len(self.prefix) if split else 0)
        store, scale = self.cache.write(layer, slots, key, value), scale or size**-0.5
        # Query heads that share a key head become rows of it, so that keys are never repeated.
        folded = query[0].to(value.dtype).unflatten(0, (shared, repeats)).transpose(1, 2)
        folded = folded.reshape(1, shared, length * repeats, size)
        parts = ((folded[:, :, rows], *_gathered(store, keys), mask) for rows, keys, mask in layout)
        if split:
            mixed = _in_two_parts((folded, *_gathered(store, self.prefix)), parts, scale)
        else:
            mix = _fused if fused else _by_products
            mixed = torch.cat([mix(*part, scale, softcap) for part in parts], dim=2)
        return mixed.reshape(shared, length, repeats * size).transpose(0, 1).reshape(1, length, heads, size)

    def _layout(
        self, window: int | None, repeats: int, like: Tensor, skip: int
    ) -> tuple[Tensor, list[tuple[slice, Tensor, Tensor]]]:
        """The rows' slots, and each block's rows, keys and mask, without the first `skip` keys."""
        kind = (window, repeats, like.device, like.dtype, skip)
        if kind not in self._layouts:
            branches, layout = (
                [Branch(branch.path[skip:], branch.start - skip) for branch in self.branches],
                [],
            )
            for block in blocks(branches, CALL_COST["cpu" if like.is_cpu else "gpu"]):
                visible = block.visible
                if window:
                    distance = self.depth[self.slots[block.rows], None] - self.depth[block.keys]
                    visible = visible & (distance < window)
                padding = (0, -len(block.keys) % KEY_MULTIPLE)
                visible = np.pad(visible, ((0, 0), padding))
                mask = torch.where(torch.from_numpy(visible).to(like.device), 0.0, -torch.inf).to(like.dtype)
                rows = slice(block.rows.start * repeats, block.rows.stop * repeats)
                keys = torch.from_numpy(np.pad(block.keys, padding, "edge")).to(like.device)
                layout.append((rows, keys, mask.repeat_interleave(repeats, dim=0)))
            self._layouts[kind] = torch.from_numpy(self.slots).to(like.device), layout
        return self._layouts[kind]


def _gathered(store: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    k, v = store.index_select(0, keys).permute(1, 2, 0, 3)[:, None]
    return k, v


def _in_two_parts(prefix: tuple[Tensor, ...], parts: Iterator[tuple[Tensor, ...]], scale: float) -> Tensor:
    """All rows against the prefix with no mask, then each block against its own keys (Juravsky et al. 2024).

    The kernel gives the logarithm of each part's softmax sum too, and so the weight of each.
    """
    attend = partial(torch.ops.aten._scaled_dot_product_flash_attention_for_cpu, scale=scale)
    early, early_sum = attend(*prefix)
    own = [attend(q, k, v, attn_mask=mask) for q, k, v, mask in parts]
    late, late_sum = (torch.cat(pieces, dim=2) for pieces in zip(*own, strict=True))
    return late.lerp_(early, (early_sum - late_sum).sigmoid_()[..., None].to(late.dtype))


def _fused(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, scale: float, _: float | None) -> Tensor:
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, mask, scale=scale)


def _by_products(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, scale: float, cap: float | None) -> Tensor:
    k, v = k.contiguous(), v.contiguous()  # else each product copies them
    parts, step = [], PRODUCT_ROWS if q.is_cpu else len(mask)
    for rows, hidden in zip(q.split(step, dim=2), mask.split(step), strict=True):
        scores = (rows * scale) @ k.mT
        if cap:
            scores = torch.tanh(scores / cap) * cap
        parts.append(scores.add_(hidden).softmax(-1) @ v)
    return torch.cat(parts, dim=2)


_step: ContextVar[Step] = ContextVar("step")


def _interface(module: Any, query: Any, key: Any, value: Any, attention_mask: Any, **options: Any) -> Any:
    if options.get("s_aux") is not None:
        raise ValueError("it has attention sinks")
    window, softcap = options.get("sliding_window"), options.get("softcap")
    return _step.get().attend(module, query, key, value, options.get("scaling"), window, softcap), None


def _method(module: Any, query: Any, key: Any, value: Any, *_: Any) -> Any:
    """For GPT-Neo and GPT-J, which mix in a method of their own. GPT-Neo does not scale its scores."""
    neo = module.config.model_type == "gpt_neo"
    local = neo and module.config.attention_layers[module.layer_id] == "local"
    window = module.config.window_size if local else None
    return _step.get().attend(module, query, key, value, 1.0 if neo else None, window).transpose(1, 2), None


AttentionInterface.register(IMPLEMENTATION, _interface)


@contextmanager
def tree_attention(model: Any, step: Step) -> Iterator[None]:
    """Inside, `model` attends as `step` says; outside, it is an ordinary model."""
    older = model.config.model_type in ("gpt_neo", "gptj")
    patched = [module for module in model.modules() if hasattr(module, "_attn")] if older else []
    usual, token = model.config._attn_implementation, _step.set(step)
    for module in patched:
        module._attn = partial(_method, module)
    if not patched:
        model.config._attn_implementation = IMPLEMENTATION
    try:
        yield
    finally:
        _step.reset(token)
        model.config._attn_implementation = usual
        for module in patched:
            del module._attn
