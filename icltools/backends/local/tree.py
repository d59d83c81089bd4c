"""The prefix engine: prompts form a token trie, and each node of it is computed once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from icltools.backends.base import Scores
from icltools.backends.local.attention import KVCache, Step, tree_attention
from icltools.backends.local.engine import Request, TokenBudget, read_logits
from icltools.backends.local.packing import Branch, blocks, take
from icltools.backends.local.trie import Trie

CALL_COST = {"cpu": 4_000, "gpu": 200_000}
"""What one attention call costs, in query-key pairs."""


@dataclass
class _Batch:
    """Requests whose nodes are in the trie, and not yet computed."""

    branches: list[Branch] = field(default_factory=list)
    pending: set[int] = field(default_factory=set)
    reads: defaultdict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    distributions: dict[int, torch.Tensor | None] = field(default_factory=dict)
    requests: list[tuple[Request, int, list[list[int]], int]] = field(default_factory=list)
    """Each with its last context node, the nodes that its continuations are read at, and its cost."""


class TreeEngine:
    name = "tree"

    def __init__(self, model: Any, batch_tokens: int, capacity: int) -> None:
        self.model = model
        self.budget = TokenBudget(batch_tokens)
        self.reset(capacity)

    def reset(self, capacity: int) -> None:
        self.capacity: float = capacity
        self.trie, self.cache = Trie(capacity), KVCache(capacity)

    @torch.inference_mode()
    def __call__(self, requests: Sequence[Request]) -> list[Scores]:
        results: list[Scores] = []
        batch = _Batch()
        try:
            for request in requests:
                tails = sum(map(len, request.continuations))
                path = self.trie.find(request.context)
                if len(request.context) - len(path) + tails > self.trie.room:
                    results += self._finish(batch)
                    batch = _Batch()
                    self._make_room(len(request.context) + tails)
                    path = self.trie.find(request.context)
                self._add(batch, request, path)
            return results + self._finish(batch)
        except BaseException:
            self.reset(self.trie.capacity)  # it holds nodes that were never computed
            raise

    def _make_room(self, tokens: int) -> None:
        if tokens > self.trie.capacity:
            self.reset(2 * tokens)
        else:
            self.trie.evict(tokens)

    def _add(self, batch: _Batch, request: Request, known: list[int]) -> None:
        before = len(batch.pending)

        def grow(path: list[int], tokens: Sequence[int]) -> list[int]:
            path, new = self.trie.extend(path, tokens)
            if new:
                compute(path, len(path) - new)
            return path

        def compute(path: list[int], start: int) -> None:
            batch.branches.append(Branch(path, start))
            batch.pending.update(path[start:])

        def read(path: list[int], depth: int, tokens: Sequence[int]) -> None:
            # Logits are not kept, so a new question about an old node computes that one node again.
            if path[depth] not in batch.pending:
                compute(path[: depth + 1], depth)
            batch.reads[path[depth]].update(tokens)

        context = grow(known, request.context[len(known) :])
        last = len(context) - 1
        if request.distribution:
            read(context, last, ())
            batch.distributions[context[last]] = None
        nodes = []
        for continuation in request.continuations:
            path = grow(context, continuation[:-1]) if len(continuation) > 1 else context
            nodes.append(path[last:])
            for depth, token in enumerate(continuation, last):
                if token not in self.trie.logprobs.get(path[depth], ()):
                    read(path, depth, (token,))
        batch.requests.append((request, context[last], nodes, len(batch.pending) - before))

    def _finish(self, batch: _Batch) -> list[Scores]:
        left = len(batch.pending)

        def step(budget: int) -> int:
            steps = -(-left // budget)  # of equal size, so that the last one is not nearly empty
            now, later = take(batch.branches, -(-left // steps))
            self._forward(now, batch)
            batch.branches = later
            return sum(map(len, now))

        while left:
            left -= self.budget.spend(step)
        return [
            Scores(
                tuple(map(self._logprob, nodes, request.continuations)),
                batch.distributions[last] if request.distribution else None,
                cost,
            )
            for request, last, nodes, cost in batch.requests
        ]

    def _logprob(self, nodes: Sequence[int], tokens: Sequence[int]) -> float:
        return sum(self.trie.logprobs[node][token] for node, token in zip(nodes, tokens, strict=True))

    def _forward(self, branches: Sequence[Branch], batch: _Batch) -> None:
        trie, device = self.trie, self.model.device
        nodes = [node for branch in branches for node in branch.path[branch.start :]]
        rows = [row for row, node in enumerate(nodes) if node in batch.reads]
        exact = sorted({token for row in rows for token in batch.reads[nodes[row]]})
        slots = np.array(nodes)
        layout = blocks(branches, CALL_COST["cpu" if device.type == "cpu" else "gpu"])
        with tree_attention(self.model, Step(self.cache, slots, trie.depth, layout)):
            logits = read_logits(
                self.model,
                rows or [0],
                exact,
                input_ids=torch.from_numpy(trie.token[slots])[None].to(device),
                position_ids=torch.from_numpy(trie.depth[slots])[None].to(device),
            )
        logprobs = logits.log_softmax(-1)
        for row, distribution, values in zip(rows, logprobs, logprobs[:, exact].tolist(), strict=False):
            node, by_token = nodes[row], dict(zip(exact, values, strict=True))
            trie.logprobs.setdefault(node, {}).update({token: by_token[token] for token in batch.reads[node]})
            if node in batch.distributions:
                batch.distributions[node] = distribution.to("cpu", copy=True)
