"""Lays new trie nodes out as one sequence, cut into blocks that each attend to their own ancestors only."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from icltools.models.local.tokens import shared_length


@dataclass(frozen=True)
class Branch:
    """The nodes `path[start:]` are to be computed; those before them are their ancestors."""

    path: list[int]
    start: int

    def __len__(self) -> int:
        return len(self.path) - self.start


@dataclass(frozen=True)
class Block:
    rows: slice
    """Its place in the packed sequence."""
    keys: np.ndarray
    """The cache slots that any of its rows attends to."""
    visible: np.ndarray
    """Rows by keys: whether the key is the row's ancestor, or the row itself."""


def take(branches: Sequence[Branch], tokens: int) -> tuple[list[Branch], list[Branch]]:
    """The first `tokens` nodes, and the rest."""
    for i, branch in enumerate(branches):
        if len(branch) > tokens:
            cut = branch.start + tokens
            head = [Branch(branch.path[:cut], branch.start)] if tokens else []
            return [*branches[:i], *head], [Branch(branch.path, cut), *branches[i + 1 :]]
        tokens -= len(branch)
    return list(branches), []


def common_prefix(branches: Sequence[Branch]) -> list[int]:
    """The nodes that come before every row."""
    paths = [branch.path for branch in branches]
    length = min(shared_length(min(paths), max(paths)), *(branch.start for branch in branches))
    return paths[0][:length]


def blocks(branches: Sequence[Branch], call_cost: int) -> list[Block]:
    """Join neighbouring branches while the query-key pairs that this wastes cost less than another call."""
    groups: list[list[Branch]] = []
    rows, keys = 0, set[int]()
    for branch in branches:
        added = set(branch.path) - keys
        joined = (rows + len(branch)) * (len(keys) + len(added))
        # Gathering a key costs about as much as eight rows attending to it.
        apart = rows * len(keys) + (len(branch) + 8) * len(branch.path) + call_cost
        if groups and joined <= apart:
            groups[-1].append(branch)
            rows += len(branch)
            keys |= added
        else:
            groups.append([branch])
            rows, keys = len(branch), set(branch.path)
    ends = np.cumsum([sum(map(len, group)) for group in groups]).tolist()
    return [_block(group, end) for group, end in zip(groups, ends, strict=True)]


def _block(branches: Sequence[Branch], end: int) -> Block:
    paths = [np.array(branch.path) for branch in branches]
    keys = np.unique(np.concatenate(paths))
    visible = np.zeros((sum(map(len, branches)), len(keys)), bool)
    row = 0
    for branch, path in zip(branches, paths, strict=True):
        causal = np.tri(len(branch), len(path), branch.start, bool)
        visible[row : row + len(branch), keys.searchsorted(path)] = causal
        row += len(branch)
    return Block(slice(end - row, end), keys, visible)
