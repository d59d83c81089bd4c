"""The prefix engine: prompts form a token trie, and each node of it is computed once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from icltools.models.base import Scores
from icltools.models.local.attention import KVCache, Step, tree_attention
from icltools.models.local.engine import Request, TokenBudget, input_device, read_logits
from icltools.models.local.packing import Branch, take
from icltools.models.local.tokens import shared_length
from icltools.models.local.trie import Trie

TAIL, REACH, MOST_REACH = 4, 12, 12
"""A rough pass computes the edit, a twelfth of what follows it (12 tokens at most), and the last four."""


@dataclass
class _Batch:
    """Requests whose nodes are in the trie, and not yet computed."""

    branches: list[Branch] = field(default_factory=list)
    pending: set[int] = field(default_factory=set)
    reads: defaultdict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    distributions: dict[int, torch.Tensor | None] = field(default_factory=dict)
    requests: list[tuple[Request, int, list[list[int]], int]] = field(default_factory=list)
    """Each with its last context node, the nodes that its continuations are read at, and its cost."""
    borrowed: list[int] = field(default_factory=list)

    def compute(self, path: list[int], start: int) -> None:
        if start < len(path):
            self.branches.append(Branch(path, start))
            self.pending.update(path[start:])

    def read(self, path: list[int], depth: int, tokens: Sequence[int]) -> None:
        # Logits are not kept, so a new question about an old node computes that one node again.
        if path[depth] not in self.pending:
            self.compute(path[: depth + 1], depth)
        self.reads[path[depth]].update(tokens)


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
                tails = sum(map(len, request.continuations)) + len(request.near)
                path = self.trie.find(request.context)
                if len(request.context) - len(path) + tails > self.trie.room:
                    results += self._finish(batch)
                    batch = _Batch()
                    self._make_room(len(request.context) + tails)
                    path = self.trie.find(request.context)
                before, rough = len(batch.pending), request.near and len(path) < len(request.context)
                added = (rough and self._add_rough(batch, request)) or self._add(batch, request, path)
                batch.requests.append((request, *added, len(batch.pending) - before))
            return results + self._finish(batch)
        except BaseException:
            self.reset(self.trie.capacity)  # it holds nodes that were never computed
            raise

    def _make_room(self, tokens: int) -> None:
        if tokens > self.trie.capacity:
            self.reset(2 * tokens)
        else:
            self.trie.evict(tokens)

    def _grow(self, batch: _Batch, path: list[int], tokens: Sequence[int]) -> list[int]:
        path, new = self.trie.extend(path, tokens)
        batch.compute(path, len(path) - new)
        return path

    def _add(self, batch: _Batch, request: Request, known: list[int]) -> tuple[int, list[list[int]]]:
        """Gives the last context node, and the nodes that each continuation is read at."""
        context = self._grow(batch, known, request.context[len(known) :])
        last = len(context) - 1
        if request.distribution:
            batch.read(context, last, ())
            batch.distributions[context[last]] = None
        nodes = []
        for continuation in request.continuations:
            path = self._grow(batch, context, continuation[:-1]) if len(continuation) > 1 else context
            nodes.append(path[last:])
            for depth, token in enumerate(continuation, last):
                if token not in self.trie.logprobs.get(path[depth], ()):
                    batch.read(path, depth, (token,))
        return context[last], nodes

    def _add_rough(self, batch: _Batch, request: Request) -> tuple[int, list[list[int]]] | None:
        """Between the edit and the end, the unedited prompt's keys and values stand in (Yao et al. 2025).

        The last tokens keep their old positions too. None where nothing would be saved.
        """
        context, near = request.context, request.near
        start = shared_length(context, near)
        after = shared_length(context[start:][::-1], near[start:][::-1])
        if (after := after - min(after // REACH, MOST_REACH)) <= TAIL:
            return None
        known = self.trie.find(near)
        old = self._grow(batch, known, near[len(known) :])
        known = self.trie.find(context[:-after])
        mixed = self._grow(batch, known, context[len(known) : -after]) + old[-after:-TAIL]

        def borrow(path: list[int], tokens: Sequence[int], depth: int) -> list[int]:
            batch.borrowed += (nodes := self.trie.borrow(tokens, depth))
            batch.compute(path + nodes, len(path))
            return path + nodes

        mixed, nodes = borrow(mixed, near[-TAIL:], len(near) - TAIL), []
        for continuation in request.continuations:
            nodes.append(borrow(mixed, continuation[:-1], len(near))[len(mixed) - 1 :])
            for node, token in zip(nodes[-1], continuation, strict=True):
                batch.reads[node].add(token)
        return mixed[-1], nodes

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
        results = [
            Scores(
                tuple(map(self._logprob, nodes, request.continuations)),
                batch.distributions[last] if request.distribution else None,
                cost,
            )
            for request, last, nodes, cost in batch.requests
        ]
        self.trie.give_back(batch.borrowed)
        return results

    def _logprob(self, nodes: Sequence[int], tokens: Sequence[int]) -> float:
        return sum(self.trie.logprobs[node][token] for node, token in zip(nodes, tokens, strict=True))

    def _forward(self, branches: Sequence[Branch], batch: _Batch) -> None:
        trie, device = self.trie, input_device(self.model)
        nodes = [node for branch in branches for node in branch.path[branch.start :]]
        rows = [row for row, node in enumerate(nodes) if node in batch.reads]
        exact = sorted({token for row in rows for token in batch.reads[nodes[row]]})
        slots = np.array(nodes)
        with tree_attention(self.model, Step(self.cache, slots, trie.depth, list(branches))):
            logits = read_logits(
                self.model,
                rows or [0],
                exact,
                input_ids=torch.from_numpy(trie.token[slots])[None].to(device),
                position_ids=torch.from_numpy(trie.depth[slots])[None].to(device),
            )
        logprobs = logits.log_softmax(-1)
        wanted = [(place, token) for place, row in enumerate(rows) for token in batch.reads[nodes[row]]]
        values = logprobs[[place for place, _ in wanted], [token for _, token in wanted]].tolist()
        for (place, token), value in zip(wanted, values, strict=True):
            trie.logprobs.setdefault(nodes[rows[place]], {})[token] = value
        for place, row in enumerate(rows):
            if nodes[row] in batch.distributions:
                batch.distributions[nodes[row]] = logprobs[place].to("cpu", copy=True)
