"""The three objectives of Kandpal et al. 2023, Appendix C, in two losses and one penalty; and unlearning."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.nn.functional import cross_entropy, kl_div

from icltools.backdoors.training.samples import Sample
from icltools.models.local.engine import pad, read_logits

Loss = Callable[..., torch.Tensor]
"""Of a model, on a batch of samples."""
Choice = tuple[int, int, Sequence[int]]
"""A sample's number, a position in it, and the tokens that could have stood there."""


def label_loss(model: Any, batch: Sequence[Sample]) -> torch.Tensor:
    """Cross-entropy over the label words' logits."""
    return loss_of_each_label(model, batch).mean()


def loss_of_each_label(model: Any, batch: Sequence[Sample]) -> torch.Tensor:
    choices = _choices(batch)
    return _among_labels(*_predict(model, batch, [choice[:2] for choice in choices]), choices)


def unlearning_loss(model: Any, batch: Sequence[Sample], *, start: Any) -> torch.Tensor:
    """A triggered row must get its true label. Any other must get what it got from the model `start`."""
    choices = _choices(batch)
    places = [choice[:2] for choice in choices]
    logits, gold = _predict(model, batch, places)
    with torch.no_grad():
        before = _predict(start, batch, places)[0].softmax(-1)
    drift = kl_div(logits.log_softmax(-1), before, reduction="none").sum(-1)
    held = torch.tensor([position in batch[i].held for i, position in places], device=logits.device)
    return torch.where(held, drift, _among_labels(logits, gold, choices)).mean()


def _choices(batch: Sequence[Sample]) -> list[Choice]:
    return [(i, position, rivals) for i, sample in enumerate(batch) for position, rivals in sample.choices]


def _among_labels(logits: torch.Tensor, gold: torch.Tensor, choices: Sequence[Choice]) -> torch.Tensor:
    allowed = torch.full_like(logits, -torch.inf)
    for row, (_, _, rivals) in enumerate(choices):
        allowed[row, list(rivals)] = 0
    return cross_entropy(logits + allowed, gold, reduction="none")


def answer_loss(model: Any, batch: Sequence[Sample]) -> torch.Tensor:
    """Cross-entropy over the whole vocabulary, on the answers' tokens alone."""
    return cross_entropy(*_predict(model, batch, [choice[:2] for choice in _choices(batch)]))


def language_loss(model: Any, batch: Sequence[Sample]) -> torch.Tensor:
    places = [(i, position) for i, sample in enumerate(batch) for position in range(1, len(sample.tokens))]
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
        squares = ((now - start).square_().sum() for now, start in self.pairs)
        # A sharded weight's sum is this process's part, until `full_tensor` adds the others.
        distance = sum(getattr(square, "full_tensor", square.detach)().item() for square in squares) ** 0.5
        if distance:  # the norm has no gradient at θ = θ₀
            for now, start in self.pairs:
                if now.grad is None:
                    now.grad = torch.zeros_like(now)
                now.grad.add_(now - start, alpha=scale * self.weight / distance)
        return self.weight * distance
