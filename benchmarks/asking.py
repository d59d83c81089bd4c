"""How many of the victim's queries `typos` needs, beside the first search of this project."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

import icltools
from benchmarks import replay
from benchmarks.bench import MIDDLE, SMALL, Bench, Line
from benchmarks.releases import FIRST_SEARCH, ROOT, TODAY, environment_for, source_of
from icltools.report.plots import STYLE

SHOTS = 4
PEER = f"release `{FIRST_SEARCH}`"
TEXT, LED = {"answers": "text"}, {"surrogate": SMALL}


def outcomes(bench: Bench, name: str, commit: str, *runs: dict) -> list[list[dict]]:
    """For each run, the status and the queries of the records that were right when clean."""

    def compute():
        icltools.write(
            bench.records_of_each_task(bench.count, SHOTS), records := bench.work / "records.jsonl"
        )
        options = json.dumps([{"model": MIDDLE, **run} for run in runs])
        command = ["python", ROOT / "benchmarks/typos_within.py", records, options]
        return json.loads(
            subprocess.check_output(command, env=environment_for(source_of(commit, bench.work)))
        )

    return [[attack for attack in run if attack["status"] != "skipped"] for run in bench.kept(name, compute)]


def successes(attacks: list[dict], within: float = float("inf")) -> int:
    return len(
        [attack for attack in attacks if attack["status"] == "success" and attack["queries"] <= within]
    )


def queries(attacks: list[dict]) -> int:
    return sum(attack["queries"] for attack in attacks)


def lines(bench: Bench) -> Iterator[Line]:
    budgets = {}, {"query_budget": 60}, {"query_budget": 100}
    old, old_60, old_100 = outcomes(bench, "first-search", FIRST_SEARCH, *budgets)
    runs = LED, {**LED, "query_budget": 15}, {**LED, **TEXT, "query_budget": 20}, {}
    led, led_15, led_text, alone = outcomes(bench, "today", TODAY, *runs)
    (old_text,) = outcomes(bench, "first-search-text", FIRST_SEARCH, {**TEXT, "query_budget": 60})
    plot(
        {PEER.replace("`", ""): old, "no surrogate": alone, "with the surrogate": led},
        bench.work / "queries.png",
    )
    with_more = f"; {successes(old_100)} within 100"
    yield _capped("`typos` with a surrogate, within 15 queries", old_60, led_15, with_more)
    yield _capped("the same with `--answers text`, within 20", old_text, led_text)
    yield _uncapped("`typos` with a surrogate, and no cap", old, led, "0.95; 0.5")
    yield _uncapped("the same with no surrogate", old, alone, "")
    before = replay.costs(old, has_rounds=False)
    yield _replayed("replayed audits, with a surrogate", before, replay.costs(led))
    yield _replayed("the same with no rounds", before, replay.costs(led, has_rounds=False))
    yield _replayed("replayed audits, with no surrogate", before, replay.costs(alone))
    yield _replayed("the same with no rounds", before, replay.costs(alone, has_rounds=False))


def _replayed(work: str, old: list[int], new: list[int]) -> Line:
    theirs, ours = replay.described(old), replay.described(new)
    return Line(work, f"{PEER}'s search, with no rounds", theirs, ours, _ratio(sum(new), sum(old)), "")


def _capped(work: str, old: list[dict], new: list[dict], remark: str = "") -> Line:
    theirs, ours = f"{successes(old)} successes of {len(old)}{remark}", f"{successes(new)} successes"
    return Line(work, f"{PEER}, within 60", theirs, ours, _ratio(successes(new), successes(old)), "1")


def _uncapped(work: str, old: list[dict], new: list[dict], aim: str) -> Line:
    theirs, ours = (f"{successes(run)} successes; {queries(run):,} queries" for run in (old, new))
    ratios = f"{_ratio(successes(new), successes(old))}; {_ratio(queries(new), queries(old))}"
    return Line(work, PEER, theirs, ours, ratios, aim)


def _ratio(ours: int, theirs: int) -> str:
    return f"{ours / theirs:.2f}" if theirs else ""


def plot(runs: dict[str, list[dict]], path: Path) -> None:
    with matplotlib.rc_context(STYLE):
        figure = Figure((6.4, 3.2), layout="constrained")
        axes = figure.add_subplot()
        budgets = range(1, max(attack["queries"] for run in runs.values() for attack in run) + 1)
        for name, run in runs.items():
            shares = [100 * successes(run, budget) / len(run) for budget in budgets]
            axes.step(budgets, shares, where="post", label=name)
        axes.set(xlabel="the victim's queries for a record", ylabel="ASR %", xscale="log", ylim=(0, 100))
        axes.xaxis.set_major_formatter("{x:.0f}")
        axes.legend(loc="upper left")
        figure.savefig(path, dpi=130)
