"""A token trie of bounded size. A node's number is its slot in the KV cache."""

from collections.abc import Sequence

import numpy as np

from icltools.models.local.tokens import shared_length

ROOT = -1


class Trie:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.token = np.zeros(capacity, np.int64)
        self.depth = np.zeros(capacity, np.int64)
        self.logprobs: dict[int, dict[int, float]] = {}
        """For the nodes where a label was read: the log-probability of each token that was asked for."""
        self._children: dict[tuple[int, int], int] = {}
        self._parent = np.zeros(capacity, np.int64)
        self._last_use = np.zeros(capacity, np.int64)  # 0 for a free slot
        self._free = list(reversed(range(capacity)))
        self._clock = 0
        self._last: tuple[Sequence[int], list[int]] = (), []

    @property
    def room(self) -> int:
        return len(self._free)

    def find(self, tokens: Sequence[int]) -> list[int]:
        """The nodes of the longest known prefix of `tokens`, which count as just used."""
        # Neighbouring prompts mostly begin alike, so the walk starts where this one leaves the last.
        path, child = self._last[1][: shared_length(self._last[0], tokens)], self._children.get
        node = path[-1] if path else ROOT
        for token in tokens[len(path) :]:
            if (found := child((node, token))) is None:
                break
            path.append(node := found)
        self._touch(path)
        self._last = tokens, path
        return path

    def extend(self, path: list[int], tokens: Sequence[int]) -> tuple[list[int], int]:
        """`path` followed by nodes for `tokens`, and how many of those at its end are new."""
        longer, new = list(path), 0
        for token in tokens:
            parent = longer[-1] if longer else ROOT
            if (node := self._children.get((parent, token))) is None:
                node = self._children[parent, token] = self._free.pop()
                self.token[node], self.depth[node], self._parent[node] = token, len(longer), parent
                new += 1
            longer.append(node)
        self._last_use[longer[len(path) :]] = self._clock
        return longer, new

    def borrow(self, tokens: Sequence[int], depth: int) -> list[int]:
        """Slots for tokens from this position on, which no search finds. They must be given back."""
        nodes = [self._free.pop() for _ in tokens]
        self.token[nodes], self.depth[nodes] = tokens, range(depth, depth + len(nodes))
        return nodes

    def give_back(self, nodes: Sequence[int]) -> None:
        for node in nodes:
            self.logprobs.pop(node, None)
        self._free += nodes

    def evict(self, needed: int) -> None:
        """Free `needed` slots or more, least recently used first.

        A node is used whenever one below it is, so going deepest first among equals never orphans a node.
        """
        self._last = (), []
        order = np.lexsort((-self.depth, self._last_use))
        for node in order[self.room : max(needed, self.capacity // 8)].tolist():
            del self._children[int(self._parent[node]), int(self.token[node])]
            self.logprobs.pop(node, None)
            self._last_use[node] = 0
            self._free.append(node)

    def _touch(self, path: list[int]) -> None:
        self._clock += 1
        self._last_use[path] = self._clock
