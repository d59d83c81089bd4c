"""What `scan-backdoor` and `audit-pool` found, as tables."""

from icltools.metrics.findings import Findings, Line
from icltools.records.setup import last_stage, run_of
from icltools.report.provenance import pipeline
from icltools.report.tables import Table, percent
from icltools.tasks.catalog import task_of

VERDICTS = {True: "suspicious", False: "not suspicious", None: "no verdict"}


def scan_tables(findings: Findings) -> dict[str, Table]:
    header = ["trigger", "target", "flips %", "n", "flips in the reference %", "verdict"]
    tables = {}
    for number, scan in enumerate(findings.scans.values(), 1):
        rows = [
            [
                finding["trigger"],
                finding["target"],
                percent(dict(finding), "flip_rate"),
                str(finding["n"]),
                percent(dict(finding), "reference_flip_rate"),
                VERDICTS[finding["suspicious"]],
            ]
            for finding in scan
        ]
        title = f"Scan {number}: {scanned_model(scan[0])}, {run_of(scan[0]).get('words')} words"
        tables[title] = Table(header, rows, commands=[pipeline(scan[0])])
    return tables


def pool_tables(findings: Findings) -> dict[str, Table]:
    tables = {}
    for number, pool in enumerate(findings.pools.values(), 1):
        rows = []
        for record in pool.worst:
            row = task_of(record).row(record)
            rows.append([row.id, row.text, row.label, record["meta"]["audit"]["reason"]])
        title = f"Pool {number}, with {pool.flagged} of {pool.rows} rows flagged:"
        tables[title] = Table(["row", "text", "label", "reason"], rows, commands=[pipeline(pool.first)])
    return tables


def scanned_model(finding: Line) -> str:
    name = last_stage(finding, "scan-backdoor")["model"]
    return run_of(finding).get("called", {}).get(name, run_of(finding).get("model", name))
