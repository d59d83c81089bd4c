"""A random sample of a large table, with enough rows of each rare class. One row is held at a time."""

import heapq
import random
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from icltools.data.ingest.table import Cells, TableRow

RARE = "kept_for_its_class"
"""The column that marks a row which is no part of the random sample."""
OF_A_CLASS, MANY_CLASSES, OF_A_FURTHER_CLASS, MOST_CLASSES = 100, 1000, 5, 10_000
TOOL = re.compile(r"""["']name["']: ?["']([^"']*)""")

Drawn = tuple[float, int, TableRow]
"""A row after its lot and its place. The highest lots are kept."""


@dataclass(frozen=True)
class Thinning:
    size: int
    seed: int

    def __call__(self, rows: Iterable[TableRow], label_in: Callable[[Cells], Any] | None) -> list[TableRow]:
        """In their own order. A table of up to `size` rows stays whole."""
        draw, sample = random.Random(self.seed).random, list[Drawn]()
        by_class: dict[str, tuple[int, list[Drawn]]] = {}
        for place, row in enumerate(rows):
            drawn = draw(), place, row
            _keep(sample, self.size, drawn)
            if label_in:
                name = _class_of(label_in(row.cells))
                if name not in by_class and len(by_class) < MOST_CLASSES:
                    by_class[name] = OF_A_CLASS if len(by_class) < MANY_CLASSES else OF_A_FURTHER_CLASS, []
                if name in by_class:
                    _keep(by_class[name][1], by_class[name][0], drawn)
        kept = {place: row for _, place, row in sample}
        for _, own in by_class.values():
            kept |= {
                place: replace(row, cells=[*row.cells, (RARE, True)])
                for _, place, row in own
                if place not in kept
            }
        return [kept[place] for place in sorted(kept)]


def _keep(heap: list[Drawn], size: int, drawn: Drawn) -> None:
    if len(heap) < size:
        heapq.heappush(heap, drawn)
    elif drawn > heap[0]:
        heapq.heapreplace(heap, drawn)


def _class_of(label: Any) -> str:
    tool = TOOL.search(text := str(label))
    return tool[1] if tool else text
