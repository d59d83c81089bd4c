"""What a loaded model makes of each token: its embedding, and its state in an early layer."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch

from icltools.backends.local.engine import input_device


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
