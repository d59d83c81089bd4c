"""The reference engine: every prompt in full, in batches. It suits any causal model."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch

from icltools.models.base import Scores
from icltools.models.local.engine import Request, TokenBudget, input_device, pad, read_logits
from icltools.models.local.tokens import Tokens

Place = tuple[Tokens, int]
"""A sequence and a position in it."""
Reads = dict[Tokens, dict[int, set[int]]]
"""For each sequence and position, the tokens whose log-probability is wanted."""


class PlainEngine:
    name = "plain"
    capacity: float = math.inf

    def __init__(self, model: Any, batch_tokens: int) -> None:
        self.model = model
        self.budget = TokenBudget(batch_tokens)

    @torch.inference_mode()
    def __call__(self, requests: Sequence[Request]) -> list[Scores]:
        reads: Reads = defaultdict(lambda: defaultdict(set))
        wanted: set[Place] = set()
        paths = []
        for request in requests:
            last = len(request.context) - 1
            sequences = _sequences(request)
            paths.append(sequences)
            reads[sequences[0]].setdefault(last, set())
            for tokens, continuation in zip(sequences, request.continuations, strict=False):
                for position, token in enumerate(continuation, last):
                    reads[tokens][position].add(token)
            if request.distribution:
                wanted.add((sequences[0], last))
        values, distributions, costs = self._compute(reads, wanted)
        results = []
        for request, sequences in zip(requests, paths, strict=True):
            cost = sum(costs.pop(tokens, 0) for tokens in sequences)
            last = len(request.context) - 1
            logprobs = tuple(
                sum(values[tokens, position][token] for position, token in enumerate(continuation, last))
                for tokens, continuation in zip(sequences, request.continuations, strict=False)
            )
            results.append(Scores(logprobs, distributions.get((sequences[0], last)), cost))
        return results

    def groups(self, reads: Reads) -> Iterator[tuple[Tokens, list[Tokens]]]:
        """The sequences in groups, each with the prefix that is computed once for it."""
        yield (), list(reads)

    def resume(self, prefix: Tokens, rows: int) -> tuple[dict[str, Any], int]:
        """What the model needs to go on from a prefix, and how many tokens that cost."""
        return {}, 0

    def _compute(
        self, reads: Reads, wanted: set[Place]
    ) -> tuple[dict[Place, dict[int, float]], dict[Place, torch.Tensor], dict[Tokens, int]]:
        values, distributions, costs = {}, {}, {}

        def step(prefix: Tokens, waiting: Sequence[Tokens], budget: int) -> int:
            skipped, longest = len(prefix), len(waiting[0])
            # Each row has its own copy of the prefix's cache, which is far smaller than a pass over it.
            batch = waiting[: max(budget // (longest - skipped + skipped // 8), 1)]
            places = [(i, tokens, position) for i, tokens in enumerate(batch) for position in reads[tokens]]
            rows = [i * (longest - skipped) + position - skipped for i, _, position in places]
            exact = sorted({token for _, tokens, position in places for token in reads[tokens][position]})
            past, cost = self.resume(prefix, len(batch))
            ids = pad([tokens[skipped:] for tokens in batch], input_device(self.model))
            logits = read_logits(self.model, rows, exact, input_ids=ids, **past)
            for (_, tokens, position), row in zip(places, logits.log_softmax(-1).cpu(), strict=True):
                values[tokens, position] = {token: row[token].item() for token in reads[tokens][position]}
                if (tokens, position) in wanted:
                    distributions[tokens, position] = row.clone()
            costs.update({tokens: len(tokens) - skipped for tokens in batch})
            costs[batch[0]] += cost  # the first pays for the prefix
            return len(batch)

        for prefix, group in self.groups(reads):
            waiting = sorted(group, key=len, reverse=True)
            while waiting:
                del waiting[: self.budget.spend(partial(step, prefix, waiting))]
        return values, distributions, costs


def _sequences(request: Request) -> list[Tokens]:
    """The input that each continuation is read from; a short one rides on a longer one that it starts."""
    stems = [continuation[:-1] for continuation in request.continuations] or [()]
    longest_first = sorted(stems, key=len, reverse=True)
    return [request.context + next(s for s in longest_first if s[: len(stem)] == stem) for stem in stems]
