"""Time and peak memory of whole commands as their input grows: python -m benchmarks.scale [DATA [audit]]"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import icltools
from benchmarks.sides import spliced
from icltools.core.hashing import dumps
from tests import tiny

# A forked child would start with this process's memory, so a small process in between reads the peak.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"
)


def run(title, *arguments):
    start = time.perf_counter()
    peak = subprocess.check_output(
        [sys.executable, "-c", PEAK, sys.executable, "-m", "icl_cli", *map(str, arguments)]
    )
    print(f"| {title} | {time.perf_counter() - start:.1f} | {int(peak)} |", flush=True)


def main(data, folder):
    os.environ["ICL_CACHE"] = str(folder)
    texts = [record["text"] for record in icltools.read(data / "sst2/train.jsonl")]

    def save(name, records):
        with (folder / name).open("wb") as file:
            file.writelines(map(dumps, records))
        return folder / name

    def rows(count, **more):
        named = enumerate(spliced(texts, count, seed=count))
        return (
            {"id": str(i), "task": "sst2", "text": t, "label": ("negative", "positive")[i % 2], **more}
            for i, t in named
        )

    print("| work | seconds | peak MB |\n| --- | --- | --- |")
    (folder / "desk.py").write_text("def route(text):\n    return 'long' if len(text) > 100 else 'short'\n")
    table = [
        {"text": text, "label": "long" if len(text) > 100 else "short"}
        for text in spliced(texts, 10**6, seed=0)
    ]
    with (folder / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([table[0], *map(dict.values, table)])
    for path in folder / "table.csv", save("table.jsonl", table):
        audit = ["--app", folder / "desk.py:route", "--threats=slips", "--out", folder / "audit"]
        run(f"audit of 200 among 1,000,000 rows, {path.suffix}", "audit", *audit, "--data", path)
    if sys.argv[2:] == ["audit"]:
        return
    model, pool = tiny.save(folder / "model"), save("pool", rows(1000))
    for count in (200, 2000):
        records = save("retrieved", icltools.retrieve(rows(count), pool=pool, shots=2))
        run(
            f"attack, {count:,} records",
            "attack",
            "--recipe=textfooler",
            "--min-similarity=0",
            "--model",
            model,
            records,
        )
    for count in (98_250, 196_500, 393_000):
        run(
            f"BM25 index, {count:,} rows",
            "retrieve",
            "--pool",
            save("pool", rows(count)),
            save("query", rows(1)),
        )
    for count in (100_000, 1_000_000):
        attack = {"status": "failed", "queries": 9, "edits": [], "clean": {"pred": "positive"}}
        run(
            f"asr, {count:,} records",
            "asr",
            "--by=task",
            save("attacked", rows(count, pred="positive", attack=attack)),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]) if sys.argv[1:] else tiny.EXAMPLES, Path(scratch))
