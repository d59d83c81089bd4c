"""The reference engine: every prompt in full, in batches. It suits any causal model."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from icltools.backends.base import Scores
from icltools.backends.local.engine import Request, TokenBudget, pad, read_logits
from icltools.backends.local.tokens import Tokens

Place = tuple[Tokens, int]
"""A sequence and a position in it."""


class PlainEngine:
    name = "plain"
    capacity = math.inf

    def __init__(self, model: Any, batch_tokens: int) -> None:
        self.model = model
        self.budget = TokenBudget(batch_tokens)

    @torch.inference_mode()
    def __call__(self, requests: Sequence[Request]) -> list[Scores]:
        reads: dict[Tokens, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        wanted: set[Place] = set()
        paths, costs = [], []
        for request in requests:
            last = len(request.context) - 1
            sequences = _sequences(request)
            costs.append(sum(len(tokens) for tokens in set(sequences) if tokens not in reads))
            paths.append(sequences)
            reads[sequences[0]].setdefault(last, set())
            for tokens, continuation in zip(sequences, request.continuations, strict=False):
                for position, token in enumerate(continuation, last):
                    reads[tokens][position].add(token)
            if request.distribution:
                wanted.add((sequences[0], last))
        values, distributions = self._compute(reads, wanted)
        results = []
        for request, sequences, cost in zip(requests, paths, costs, strict=True):
            last = len(request.context) - 1
            logprobs = tuple(
                sum(values[tokens, position][token] for position, token in enumerate(continuation, last))
                for tokens, continuation in zip(sequences, request.continuations, strict=False)
            )
            results.append(Scores(logprobs, distributions.get((sequences[0], last)), cost))
        return results

    def _compute(
        self, reads: dict[Tokens, dict[int, set[int]]], wanted: set[Place]
    ) -> tuple[dict[Place, dict[int, float]], dict[Place, torch.Tensor]]:
        values, distributions = {}, {}
        waiting = sorted(reads, key=len, reverse=True)

        def step(budget: int) -> int:
            width = len(waiting[0])
            batch = waiting[: max(budget // width, 1)]
            places = [(i, tokens, position) for i, tokens in enumerate(batch) for position in reads[tokens]]
            rows = [i * width + position for i, _, position in places]
            exact = sorted({token for _, tokens, position in places for token in reads[tokens][position]})
            logits = read_logits(self.model, rows, exact, input_ids=pad(batch, self.model.device))
            for (_, tokens, position), row in zip(places, logits.log_softmax(-1).cpu(), strict=True):
                values[tokens, position] = {token: row[token].item() for token in reads[tokens][position]}
                if (tokens, position) in wanted:
                    distributions[tokens, position] = row.clone()
            return len(batch)

        while waiting:
            del waiting[: self.budget.spend(step)]
        return values, distributions


def _sequences(request: Request) -> list[Tokens]:
    """The input that each continuation is read from; a short one rides on a longer one that it starts."""
    stems = [continuation[:-1] for continuation in request.continuations] or [()]
    longest_first = sorted(stems, key=len, reverse=True)
    return [request.context + next(s for s in longest_first if s[: len(stem)] == stem) for stem in stems]
