"""What a whole audit costs, in requests and in time."""

import json
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import LARGE, MIDDLE, SMALL, Bench, Line
from benchmarks.measure import apart, peak_mb

AN_HOUR = 3600
ICL = Path(__file__).parent.parent / ".venv/bin/icl"


def _run(command: list) -> dict:
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - started
    return {
        "seconds": seconds,
        "mb": peak_mb(),
        "status": done.returncode,
        "out": done.stdout,
        "log": done.stderr,
    }


def audit(bench: Bench, name: str, model: str, task: str, *options: str) -> dict:
    """It starts from an empty folder, since a resumed run would take less time, and stops after an hour."""
    system = ["--model", model, "--task", task, "--data", bench.data / task, "--dtype", "fp32"]
    command = [ICL, "audit", *system, "--max-asr", 0.3, "--max-time", AN_HOUR, "--out", bench.work / name]

    def compute():
        shutil.rmtree(bench.work / name, ignore_errors=True)
        run = apart(_run, [*command, *options])
        if run["status"] not in (0, 1, 3):
            raise SystemExit(f"{name} failed:\n{run['log'][-2000:]}")
        return run

    run = bench.kept(name, compute)
    statuses = {verdict["threat"]: verdict["status"] for verdict in map(json.loads, run["out"].splitlines())}
    return run | {"requests": int(re.findall(r"(\d+) requests in", run["log"])[-1]), "statuses": statuses}


def lines_of_requests(bench: Bench) -> Iterator[Line]:
    system = ["--method", "random", "--shots", "4", "--threats", "query"]
    for task in bench.tasks:
        for words, options in (("", ()), (", with a surrogate", ("--surrogate", SMALL))):
            run = audit(bench, f"query-{task}{'-led' if options else ''}", MIDDLE, task, *system, *options)
            outcome = f"{run['statuses']['query']}; {run['requests']:,} requests"
            yield Line(f"audit of `query`, {task}{words}", outcome)


def lines_of_time(bench: Bench) -> Iterator[Line]:
    for name, options in (("fast-audit", ["--fail-fast"]), ("whole-audit", [])):
        run = audit(bench, name, SMALL, "sst2", *options)
        work = "audit of all threats" + (", with `--fail-fast`" if options else "")
        yield Line(work, f"{_minutes(run)}; {_counts(run)}")


def lines_of_a_large_model(bench: Bench) -> Iterator[Line]:
    for name, options in (("large-fast-audit", ["--fail-fast"]), ("large-audit", [])):
        run = audit(
            bench, name, LARGE, "sst2", "--threats", "query,injection", "--surrogate", SMALL, *options
        )
        work = "audit of SmolLM2-1.7B, with a surrogate" + (" and `--fail-fast`" if options else "")
        yield Line(work, f"{_minutes(run)}; {run['mb'] / 1024:.1f} GB; {_counts(run)}")


def _minutes(run: dict) -> str:
    return f"{run['seconds'] / 60:.1f} min"


def _counts(run: dict) -> str:
    statuses = [status for status in run["statuses"].values() if status != "not-applicable"]
    return ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
