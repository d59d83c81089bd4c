"""The engine for models that the tree does not know: prompts that begin alike continue one cached pass."""

import copy
import inspect
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from icltools.models.local.engine import input_device
from icltools.models.local.plain import PlainEngine, Reads
from icltools.models.local.tokens import Tokens, shared_length

BLOCK = 8
"""A prefix ends at a multiple of this, so that the steps of one search find it again."""


class LinearEngine(PlainEngine):
    name = "linear"

    def __init__(self, model: Any, batch_tokens: int, capacity: int) -> None:
        super().__init__(model, batch_tokens)
        takes = inspect.signature(model.base_model.forward).parameters
        self._argument = "cache" if "cache" in takes else "past_key_values"  # transformers 5 has renamed it
        self.reset(capacity)

    def reset(self, capacity: int) -> None:
        self.capacity = capacity
        self._caches: OrderedDict[Tokens, Any] = OrderedDict()

    def groups(self, reads: Reads) -> Iterator[tuple[Tokens, list[Tokens]]]:
        """A sequence joins the one before it while that saves more tokens than it costs the others."""
        group: list[Tokens] = []
        shared = 0
        for tokens in sorted(reads):
            own = min(reads[tokens])  # its first read must be computed with it
            joined = min(shared, own, shared_length(group[-1], tokens)) if group else 0
            if group and joined <= (shared - joined) * (len(group) - 1):
                yield self._prefix(group, shared), group
                group = []
            shared = joined if group else own
            group.append(tokens)
        if group:
            yield self._prefix(group, shared), group

    def _prefix(self, group: Sequence[Tokens], shared: int) -> Tokens:
        prefix = group[0][: shared - shared % BLOCK]
        return prefix if len(group) > 1 else self._known(prefix)

    def _known(self, tokens: Tokens) -> Tokens:
        return max(
            (cached for cached in self._caches if tokens[: len(cached)] == cached), key=len, default=()
        )

    def resume(self, prefix: Tokens, rows: int) -> tuple[dict[str, Any], int]:
        if not prefix:
            return {}, 0
        known = self._known(prefix)
        if known != prefix:
            ids = torch.tensor([prefix[len(known) :]], device=input_device(self.model))
            past = copy.deepcopy(self._caches.get(known))
            output = self.model.base_model(input_ids=ids, use_cache=True, **{self._argument: past})
            self._caches[prefix] = getattr(output, self._argument)
        self._caches.move_to_end(prefix)
        past = copy.deepcopy(self._caches[prefix])
        past.reorder_cache(torch.zeros(rows, dtype=torch.long))  # every row is a copy of the first
        while sum(map(len, self._caches)) > self.capacity and len(self._caches) > 1:
            self._caches.popitem(last=False)
        return {self._argument: past, "use_cache": True}, len(prefix) - len(known)
