"""python -m benchmarks.guard DATA: how long a guard with 10,000 rows takes to load and to answer."""

import csv
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import quantiles

import icltools
from icltools.guard import load

ROWS = 10_000
TICKETS = Path(__file__).parent.parent / "examples/router/tickets.csv"
TIME_TO_LOAD = """
import sys, time
started = time.perf_counter()
from icltools.guard import load
load(sys.argv[1])
print(time.perf_counter() - started)
"""
GUARDS = {
    "6 BM25 demos": {"shots": 6, "defense": ["normalize", "fence"]},
    "7 shards of 2": {"shards": 7, "shots": 2, "defense": ["dictionary", "fence"]},
}


def new_tickets(count):
    """Each has a typo and a number of its own, so that no cache holds it."""
    with TICKETS.open() as file:
        texts = [row["Message"] for row in csv.DictReader(file)]
    for number, text in enumerate(islice(cycle(texts), count)):
        place = 1 + number % (len(text) - 2)
        yield f"{text[:place]}{text[place + 1 :]} Order {number}."


def milliseconds(function, texts):
    times = []
    for text in texts:
        started = time.perf_counter()
        function(text)
        times.append(1000 * (time.perf_counter() - started))
    cuts = quantiles(times, n=20)
    return f"{cuts[9]:.2f} ms (95% under {cuts[18]:.2f})"


if __name__ == "__main__":
    rows = icltools.build_pool(Path(sys.argv[1]) / "sst2/train.jsonl", task="sst2")
    pool = [
        {"text": f"{row['text']} {number}", "label": row["label"]}
        for number, row in enumerate(islice(cycle(rows), ROWS + 2))
    ]
    tickets = list(new_tickets(1000))
    for name, options in GUARDS.items():
        with tempfile.TemporaryDirectory() as folder:
            icltools.harden(data=pool, task="sst2", records=2, search=False, out=folder, **options)
            seconds = float(subprocess.check_output([sys.executable, "-c", TIME_TO_LOAD, folder]))
            guard = load(folder)
            check, prompts = (
                milliseconds(guard.check, tickets[:500]),
                milliseconds(guard.prompts, tickets[500:]),
            )
            print(f"{name}: loading {seconds:.2f} s, check {check}, prompts {prompts}")
