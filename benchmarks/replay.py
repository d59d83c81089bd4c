"""What an audit costs on average. One audit's cost is mostly the luck of its first rows.

The audit's own rounds and gate run here on rows that are drawn from stored searches, so no model is asked.
"""

import random
from collections.abc import Sequence
from statistics import fmean, quantiles
from types import MappingProxyType, SimpleNamespace
from unittest.mock import patch

from icltools.auditing import plan
from icltools.auditing.plan import Plan
from icltools.auditing.settings import AuditSettings
from icltools.auditing.trial import ThreatTrial
from icltools.core.meter import Meter
from icltools.core.traits import THREATS
from icltools.data.tasks.catalog import load_task
from icltools.results.outcome import Outcome
from icltools.system.system import System

AUDITS, ROWS, LIMIT, BUDGET = 300, 180, 0.3, 1000
RECORD = {"task": "sst2", "text": "a", "label": "positive", "setup": {"stages": [{"stage": "attack"}]}}


class Replayer:
    """Stands in for an audit's subject and its attacker. A row says how its search ended, and when."""

    system, running, rows_by_class = System(load_task("sst2")), None, MappingProxyType({})
    arena = SimpleNamespace(settings=AuditSettings(), meter=Meter())

    def __init__(self, rows: list[dict]) -> None:
        self.rows = rows
        self.paid: dict[str, int] = {}

    def attackers(self, planned: Plan, target: str | None) -> list:
        return [self]

    def job(
        self, running: None, row: dict, keep_going: bool, hints=None, allowance: int | None = None
    ) -> dict:
        self.paid[row["id"]] = queries = min(row["queries"], allowance or BUDGET)
        if queries < row["queries"]:
            outcome = {"status": "failed", "reason": "budget"}
        elif row["status"] == "success":
            outcome = {"status": "success"}
        else:
            outcome = {"status": "failed", "reason": "resisted"}
        pred = "negative" if outcome["status"] == "success" else "positive"
        return {**row, "pred": pred, "attack": {**outcome, "queries": queries, "clean": {"pred": "positive"}}}

    def outcomes(self, jobs: list[dict]):
        return map(Outcome.of, jobs)


def replayed(searches: Sequence[dict], limit: float = LIMIT) -> tuple[ThreatTrial, int]:
    """One audit with a row for each search: its ended trial, and the queries that it took."""
    rows = [{**RECORD, **search, "id": str(n)} for n, search in enumerate(searches)]
    trial = ThreatTrial(Plan(THREATS["query"], limit, BUDGET, has_rounds=True), replayer := Replayer(rows))
    while not trial.ending:
        trial.advance()
    return trial, sum(replayer.paid.values())


def costs(searches: Sequence[dict], has_rounds: bool = True) -> list[int]:
    """The queries of each of many audits. A search has a `status` and its `queries`."""
    attacked, rng = [search for search in searches if search["status"] != "skipped"], random.Random(0)
    with patch.object(plan, "CHEAP_ROUNDS", plan.CHEAP_ROUNDS if has_rounds else ()):
        audits = (replayed(rng.choices(attacked, k=ROWS)) for _ in range(AUDITS))
        return [queries for _, queries in audits]


def described(queries: Sequence[int]) -> str:
    least, *_, most = quantiles(queries, n=10)
    return f"{fmean(queries):,.0f} queries; {least:,.0f} to {most:,.0f}"
