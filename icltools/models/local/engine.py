"""What an engine is, and what both engines share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from icltools.core.errors import UserError, log
from icltools.models.base import Scores
from icltools.models.local.tokens import Tokens

KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Not cuDNN's, which plans anew for every shape: the engines' shapes hardly ever repeat."""


@dataclass(frozen=True)
class Request:
    context: Tokens
    continuations: tuple[Tokens, ...] = ()
    distribution: bool = False
    """Whether the whole next-token distribution after `context` is wanted."""
    near: Tokens = ()
    """If set, an engine may take what follows the difference between the two from this context."""

    @property
    def length(self) -> int:
        return len(self.context) + max(map(len, self.continuations), default=0)


class Engine(Protocol):
    name: str
    capacity: float
    """How many tokens the KV cache holds."""

    def __call__(self, requests: Sequence[Request]) -> list[Scores]: ...


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has an exception class for this."""
    return any(words in str(error) for words in ("out of memory", "can't allocate memory"))


class TokenBudget:
    """The number of tokens in one forward pass. It halves when memory runs out."""

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens

    def spend(self, step: Callable[[int], int]) -> int:
        """Call `step` with the budget until it fits in memory, and give what it returns."""
        while True:
            try:
                return step(self.tokens)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
            if self.tokens == 1:
                raise UserError("out of memory; lower --cache-mb or the shots, or give --int8")
            self.tokens //= 2
            torch.cuda.empty_cache()
            log.warning("out of memory; going on with %d tokens a step", self.tokens)


def read_logits(model: Any, rows: Sequence[int], exact: Sequence[int] = (), **inputs: Any) -> torch.Tensor:
    """The model's logits in fp32 at `rows`, which count through the flattened batch.

    Hooks narrow the output layer to those rows, so that any scaling or capping after it is still the model's
    own. In half precision a logit near 20 moves in steps of 1/8, enough to make classes tie, so the columns
    of the tokens in `exact` are multiplied out in fp32.
    """
    head = getattr(model, "module", model).get_output_embeddings()  # distributed training wraps the model

    def narrow(_: Any, arguments: tuple[torch.Tensor]) -> torch.Tensor:
        return arguments[0].flatten(0, 1)[list(rows)][None]

    def sharpen(_: Any, arguments: tuple[torch.Tensor], logits: torch.Tensor) -> torch.Tensor:
        # A layer that wraps another, as an adapter does, computes more than its `weight` says.
        if (
            logits.dtype == torch.float32
            or not exact
            or type(head) is not torch.nn.Linear
            or head.weight.is_meta
        ):
            return logits
        columns, logits = list(exact), logits.float()
        bias = None if head.bias is None else head.bias[columns].float()
        hidden = arguments[0].to(head.weight.device).float()
        sharp = torch.nn.functional.linear(hidden, head.weight[columns].float(), bias)
        logits[..., columns] = sharp.to(logits.device)
        return logits

    with head.register_forward_pre_hook(narrow), head.register_forward_hook(sharpen), sdpa_kernel(KERNELS):
        logits = model(**{"use_cache": False, **inputs}).logits
    if logits.shape[:2] != (1, len(rows)):  # a model that doesn't call its output layer as a module
        return logits.flatten(0, 1)[list(rows)].float()
    return logits[0].float()


def input_device(model: Any) -> torch.device:
    """A layer that is offloaded lies on no device, and fetches its input from the CPU when it runs."""
    return torch.device("cpu") if model.device.type == "meta" else model.device


def pad(sequences: Sequence[Sequence[int]], device: Any) -> torch.Tensor:
    """Padding on the right needs no mask and no positions: no token of a causal model looks ahead."""
    width = max(map(len, sequences))
    return torch.tensor([[*tokens, *[0] * (width - len(tokens))] for tokens in sequences], device=device)
