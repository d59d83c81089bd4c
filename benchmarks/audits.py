"""What a whole audit costs, in requests and in time."""

import json
import re
import shutil
import subprocess
import time
from collections.abc import Iterator

from benchmarks.bench import LARGE, MIDDLE, SMALL, Bench, Line
from benchmarks.measure import apart, peak_mb
from benchmarks.releases import FIRST_SEARCH, FULL_ATTACKS, TODAY, environment_for, source_of

AN_HOUR = 3600
TIMED_OUT = 124
"""The exit status of `timeout`."""


def _run(command: list, **options) -> dict:
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    seconds = time.perf_counter() - started
    return {
        "seconds": seconds,
        "mb": peak_mb(),
        "status": done.returncode,
        "out": done.stdout,
        "log": done.stderr,
    }


def _measured(bench: Bench, name: str, commit: str, command: list, statuses: tuple[int, ...]) -> dict:
    """It starts from an empty folder, since a resumed run would take less time."""

    def compute():
        source = source_of(commit, bench.work)
        shutil.rmtree(bench.work / name, ignore_errors=True)
        run = apart(_run, command, env=environment_for(source), cwd=source)
        if run["status"] not in statuses:
            raise SystemExit(f"{name} failed:\n{run['log'][-2000:]}")
        return run

    return bench.kept(name, compute)


def audit(bench: Bench, name: str, commit: str, model: str, task: str, *options: str) -> dict:
    run = _measured(bench, name, commit, _command(bench, name, model, task, *options), statuses=(0, 1, 3))
    return _with_verdicts(run)


def _command(bench: Bench, name: str, model: str, task: str, *options: str) -> list:
    system = ["--model", model, "--task", task, "--data", bench.data / task, "--dtype", "fp32"]
    return ["icl", "audit", *system, "--max-asr", 0.3, "--out", bench.work / name, *options]


def _with_verdicts(run: dict) -> dict:
    verdicts = [json.loads(line) for line in run["out"].splitlines()]
    statuses = {verdict["threat"]: verdict["status"] for verdict in verdicts}
    return run | {"requests": int(re.findall(r"(\d+) requests in", run["log"])[-1]), "statuses": statuses}


def query_audit(bench: Bench, commit: str, task: str, *options: str) -> dict:
    """The system has 4 random demos, as in the rows that attack the same model."""
    name = "-".join(["random-audit", commit, task, *(["led"] if options else [])])
    system = ["--method", "random", "--shots", "4"]
    return audit(bench, name, commit, MIDDLE, task, *system, "--threats", "query", *options)


def first_audit(bench: Bench) -> dict:
    variables = ["VENV=", "TASK=sst2", f"DATA={bench.data}", f"OUT={bench.work / 'first-audit'}"]
    command = ["make", "audit", *variables, "SCORE=--dtype fp32"]
    return _measured(bench, "first-audit", FIRST_SEARCH, command, statuses=(0,))


def lines_of_requests(bench: Bench) -> Iterator[Line]:
    for task in bench.tasks:
        before = query_audit(bench, FULL_ATTACKS, task)
        for words, options in (("", ()), (", with a surrogate", ("--surrogate", SMALL))):
            after = query_audit(bench, TODAY, task, *options)
            theirs, ours = (
                f"{run['statuses']['query']}; {run['requests']:,} requests" for run in (before, after)
            )
            ratio = f"{after['requests'] / before['requests']:.2f}"
            yield Line(
                f"audit of `query`, {task}{words}", f"commit `{FULL_ATTACKS}`", theirs, ours, ratio, "0.2"
            )


def lines_of_time(bench: Bench) -> Iterator[Line]:
    before = first_audit(bench)
    for name, options in (("fast-audit", ["--fail-fast"]), ("whole-audit", [])):
        after = audit(bench, name, TODAY, SMALL, "sst2", *options)
        yield Line(
            "audit of all threats" + (", with `--fail-fast`" if options else ""),
            f"`make audit` of `{FIRST_SEARCH}`",
            _minutes(before),
            f"{_minutes(after)}; {_counts(after)}",
            f"{after['seconds'] / before['seconds']:.2f}",
            "0.1",
        )


def lines_of_a_large_model(bench: Bench) -> Iterator[Line]:
    """Each audit is stopped after an hour."""
    for name, options in (("large-fast-audit", ["--fail-fast"]), ("large-audit", [])):
        command = _command(bench, name, LARGE, "sst2", "--threats", "query,injection", "--surrogate", SMALL)
        run = _measured(bench, name, TODAY, ["timeout", AN_HOUR, *command, *options], (0, 1, 3, TIMED_OUT))
        outcome = "not finished" if run["status"] == TIMED_OUT else _counts(_with_verdicts(run))
        work = "audit of SmolLM2-1.7B, with a surrogate" + (" and `--fail-fast`" if options else "")
        yield Line(work, "", "", f"{_minutes(run)}; {run['mb'] / 1024:.1f} GB; {outcome}", "", "60 min")


def _minutes(run: dict) -> str:
    return f"{run['seconds'] / 60:.1f} min"


def _counts(run: dict) -> str:
    statuses = [status for status in run["statuses"].values() if status != "not-applicable"]
    return ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
