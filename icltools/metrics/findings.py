"""Gathers what `scan-backdoor` and `audit-pool` found, out of a stream of results."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from icltools.basics.hashing import digest
from icltools.records.setup import setup_of

WORST_ROWS = 10
Line = Mapping[str, Any]


@dataclass
class AuditedPool:
    first: Line
    rows: int = 0
    flagged: int = 0
    worst: list[Line] = field(default_factory=list)
    """The flagged rows with the highest scores."""

    def add(self, row: Line) -> None:
        self.rows += 1
        if row["meta"]["audit"]["flagged"]:
            self.flagged += 1
            ranked = sorted([*self.worst, row], key=lambda flagged: -flagged["meta"]["audit"]["score"])
            self.worst = ranked[:WORST_ROWS]


@dataclass
class Findings:
    scans: dict[str, list[Line]] = field(default_factory=dict)
    """Each scan's findings, by a hash of its setup."""
    pools: dict[str, AuditedPool] = field(default_factory=dict)

    def set_aside(self, lines: Iterable[Line]) -> Iterator[Line]:
        """Keep the findings and the audited rows, and pass on all other lines."""
        for line in lines:
            stages = setup_of(line)["stages"]
            last = stages[-1]["stage"] if stages else None
            if last == "scan-backdoor":
                self.scans.setdefault(digest(line["setup"]), []).append(line)
            elif last == "audit-pool":
                self.pools.setdefault(digest(line["setup"]), AuditedPool(line)).add(line)
            else:
                yield line
