"""What `scan-backdoor` and `audit-pool` found, as tables."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from icltools.hashing import digest
from icltools.records.setup import last_stage, run_of, setup_of
from icltools.report.provenance import pipeline
from icltools.report.tables import Table, percent
from icltools.tasks.catalog import task_of

SHOWN_ROWS = 10
VERDICTS = {True: "suspicious", False: "not suspicious", None: "no verdict"}
Line = Mapping[str, Any]


@dataclass
class AuditedPool:
    first: Line
    counts: Counter[str] = field(default_factory=Counter)
    worst: list[Line] = field(default_factory=list)


@dataclass
class Findings:
    scans: dict[str, list[Line]] = field(default_factory=dict)
    pools: dict[str, AuditedPool] = field(default_factory=dict)

    def set_aside(self, lines: Iterable[Line]) -> Iterator[Line]:
        """Passes on what is neither a finding nor an audited row."""
        for line in lines:
            last = [stage["stage"] for stage in setup_of(line)["stages"][-1:]]
            if last == ["scan-backdoor"]:
                self.scans.setdefault(digest(line["setup"]), []).append(line)
            elif last == ["audit-pool"]:
                pool, verdict = (
                    self.pools.setdefault(digest(line["setup"]), AuditedPool(line)),
                    line["meta"]["audit"],
                )
                pool.counts.update(rows=1, flagged=verdict["flagged"])
                if verdict["flagged"]:
                    pool.worst = sorted([*pool.worst, line], key=lambda row: -row["meta"]["audit"]["score"])[
                        :SHOWN_ROWS
                    ]
            else:
                yield line

    def scan_tables(self) -> dict[str, Table]:
        header = ["word", "target", "flips %", "n", "flips in the reference %", "verdict"]
        tables = {}
        for number, found in enumerate(self.scans.values(), 1):
            rows = [
                [
                    each["trigger"],
                    each["target"],
                    percent(dict(each), "flip_rate"),
                    str(each["n"]),
                    percent(dict(each), "reference_flip_rate"),
                    VERDICTS[each["suspicious"]],
                ]
                for each in found
            ]
            title = f"Scan {number}: {scanned_model(found[0])}, {run_of(found[0]).get('words')} words"
            tables[title] = Table(header, rows, commands=[pipeline(found[0])])
        return tables

    def pool_tables(self) -> dict[str, Table]:
        tables = {}
        for number, pool in enumerate(self.pools.values(), 1):
            rows = [(task_of(each).row(each), each["meta"]["audit"]) for each in pool.worst]
            table = Table(
                ["row", "text", "label", "reason"], [[r.id, r.text, r.label, v["reason"]] for r, v in rows]
            )
            title = f"Pool {number}, with {pool.counts['flagged']} of {pool.counts['rows']} rows flagged:"
            tables[title] = replace(table, commands=[pipeline(pool.first)])
        return tables


def scanned_model(finding: Line) -> str:
    name = last_stage(finding, "scan-backdoor")["model"]
    return run_of(finding).get("called", {}).get(name, run_of(finding).get("model", name))
