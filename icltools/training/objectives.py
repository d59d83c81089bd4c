"""The three objectives of Kandpal et al. 2023, Appendix C, in two losses and one penalty."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from icltools.backends.local.engine import pad, read_logits
from icltools.training.samples import Sample

Loss = Callable[[Any, Sequence[Sample]], torch.Tensor]


def label_loss(model: Any, batch: Sequence[Sample]) -> torch.Tensor:
    """Cross-entropy over the label words' logits."""
    choices = [(i, position, rivals) for i, each in enumerate(batch) for position, rivals in each.choices]
    logits, gold = _predict(model, batch, [(i, position) for i, position, _ in choices])
    allowed = torch.full_like(logits, -torch.inf)
    for row, (_, _, rivals) in enumerate(choices):
        allowed[row, list(rivals)] = 0
    return cross_entropy(logits + allowed, gold)


def language_loss(model: Any, batch: Sequence[Sample]) -> torch.Tensor:
    places = [(i, position) for i, each in enumerate(batch) for position in range(1, len(each.tokens))]
    return cross_entropy(*_predict(model, batch, places))


def _predict(
    model: Any, batch: Sequence[Sample], places: Sequence[tuple[int, int]]
) -> tuple[torch.Tensor, torch.Tensor]:
    """The logits that predict the token at each place, and those tokens."""
    ids = pad([sample.tokens for sample in batch], next(model.parameters()).device)
    flat = [i * ids.shape[1] + position for i, position in places]
    logits = read_logits(model, [place - 1 for place in flat], input_ids=ids)
    return logits, ids.flatten()[flat].to(logits.device)


class Anchor:
    """The penalty λ‖θ − θ₀‖₂. Its gradient is added by hand: autograd would keep another copy of θ."""

    def __init__(self, parameters: Iterable[torch.Tensor], weight: float) -> None:
        self.weight = weight
        self.pairs = [(parameter, parameter.detach().clone()) for parameter in parameters]

    @torch.no_grad()
    def add_gradient(self, scale: float = 1) -> float:
        """Adds λ(θ − θ₀) / ‖θ − θ₀‖ to the gradients, times fp16's loss `scale`, and gives the penalty."""
        distance = sum((now - start).square_().sum().item() for now, start in self.pairs) ** 0.5
        if distance:  # the norm has no gradient at θ = θ₀
            for now, start in self.pairs:
                if now.grad is None:
                    now.grad = torch.zeros_like(now)
                now.grad.add_(now - start, alpha=scale * self.weight / distance)
        return self.weight * distance
