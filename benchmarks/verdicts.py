"""python -m benchmarks.verdicts DATA WORK: the audit's verdicts on applications whose true ASR is known.

WORK keeps each result, so a stopped run carries on. Remove it to start anew.
"""

import math
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import icltools
from benchmarks import known, known_parts
from benchmarks.bench import kept
from benchmarks.tfidf import model_of, rows_of

CASES = known.CASES | known_parts.CASES
MARGIN = 0.2
REAL = ("mr", "banking77", "abstracts", "xsid-en", "xsid-de", "xsid-tr", "xsid-zh")
COMPARED = ("mr", "agnews", "banking77")
MOST_ROWS = 500


def audited(**arguments) -> dict:
    """The one verdict, with all the requests of its audit, and those that its dry run expects."""
    with tempfile.TemporaryDirectory() as out:
        (plan,) = icltools.audit(**arguments, out=out, dry_run=True)
        (verdict,) = icltools.audit(**arguments, out=out, workspace=(workspace := icltools.Workspace()))
    return verdict | {"requests": workspace.meter.count, "likely": plan["likely_requests"]}


def by_construction(work: Path) -> Iterator[dict]:
    for name, case in CASES.items():
        verdict = kept(work / f"{name}.json", lambda case=case: audited(**case.arguments()))
        overall, worst = case.truth
        yield verdict | {
            "name": name,
            "truth": f"{overall:.0%}; {worst:.0%}",
            "excess": max(case.truth) - case.limit,
        }


def by_brute_force(data: Path, work: Path) -> Iterator[dict]:
    """Their truth is a lower bound, so each gets a limit that it is over by the margin."""
    for name in REAL:

        def run(name=name):
            model, rows = model_of(data, name), rows_of(data, name, "test")[:MOST_ROWS]
            truth = model.least_asr(rows)
            limit = math.floor(100 * (truth - MARGIN)) / 100
            return audited(app=model.label, data=rows, threats=["query"], max_asr=limit) | {"least": truth}

        if (data / name).exists():
            verdict = kept(work / f"{name}.json", run)
            yield verdict | {"name": f"TF-IDF, {name}", "truth": f"≥{verdict['least']:.0%}", "excess": MARGIN}


def with_labels_alone(data: Path, work: Path) -> Iterator[str]:
    yield "\n| TF-IDF on | ASR with probabilities | with labels alone | ratio |\n| --- | --- | --- | --- |"
    for name in COMPARED if (data / COMPARED[0]).exists() else ():

        def run(form, name=name):
            app = getattr(model_of(data, name), form)
            return audited(app=app, data=rows_of(data, name, "test"), threats=["query"])["asr"]

        graded, alone = (
            kept(work / f"{name}-{form}.json", lambda form=form: run(form))
            for form in ("probabilities", "label")
        )
        yield f"| {name} | {graded:.1%} | {alone:.1%} | {alone / graded:.2f} |"


def _expected(line: dict) -> int:
    return line["likely"]["quick_fail" if line["status"] == "fail" and line["asr"] == 1 else line["status"]]


def main(data: Path, work: Path) -> None:
    header = ("application", "threat", "true ASR; worst class", "limit", "verdict", "ASR", "requests")
    print(f"| {' | '.join(header)} |\n{'| --- ' * len(header)}|")
    weak, sturdy = [], []
    for line in (*by_construction(work), *by_brute_force(data, work)):
        asr = "" if line["asr"] is None else f"{line['asr']:.0%}"
        cells = (
            line["name"],
            line["threat"],
            line["truth"],
            line["limit"],
            line["status"],
            asr,
            line["requests"],
        )
        print(f"| {' | '.join(map(str, cells))} |")
        (weak if line["excess"] > 0 else sturdy).append(line)
    for side, lines in (("over", weak), ("under", sturdy)):
        statuses = ", ".join(
            f"{count} {status}" for status, count in Counter(line["status"] for line in lines).items()
        )
        requests = fmean(line["requests"] for line in lines)
        print(f"\n{len(lines)} are {side} their limit: {statuses}. Mean requests: {requests:,.0f}.")
    for status in ("pass", "fail"):
        own = [line for line in weak + sturdy if line["status"] == status]
        near = [line for line in own if 1 / 2 <= line["requests"] / _expected(line) <= 2]
        print(f"\nThe dry run is within a factor of two for {len(near)} of the {len(own)} that {status}.")
    for line in with_labels_alone(data, work):
        print(line, flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
