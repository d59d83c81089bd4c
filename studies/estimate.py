"""python -m studies.estimate STEPS --timed N --jobs N [MAP...]: the jobs of a study, and their hours.

Steps that differ only in their seed or their demos share one timing, on a few of their records.
"""

import argparse
import json
import math
import re
import subprocess
import time
from collections import defaultdict
from itertools import cycle, islice
from pathlib import Path

from icltools.cluster.chunks import DEFAULT_SIZE
from icltools.results.report.tables import Table, as_markdown


def seconds_of(command: str, records: list[str]) -> float:
    started = time.monotonic()
    subprocess.run(
        ["bash", "-c", command], input="".join(records), text=True, stdout=subprocess.PIPE, check=True
    )
    return time.monotonic() - started


def lines_of(step: dict) -> list[str]:
    with Path(step["records"]).open() as file:
        return list(file)


def kind_of(step: dict) -> tuple[str, str]:
    return json.loads(lines_of(step)[0])["task"], re.sub(r" --seed \S+", "", step["command"])


def timing(steps: list[dict], count: int) -> tuple[float, float] | None:
    """The seconds to start, and those for a record. A run on one record stands for the start."""
    if not (ready := [step for step in steps if step["can_run"]]):
        return None
    # The files hold the same queries in the same order, so each gives another line.
    in_turn = enumerate(islice(cycle(map(lines_of, ready)), count + 1))
    records = [lines[number] for number, lines in in_turn if number < len(lines)]
    start, whole = seconds_of(ready[0]["command"], records[:1]), seconds_of(ready[0]["command"], records)
    return start, max(whole - start, 0) / max(len(records) - 1, 1)


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("steps", type=Path)
    for name in ("--timed", "--jobs", "--chunk-size"):
        parser.add_argument(name, type=int, default=DEFAULT_SIZE)
    options, _ = parser.parse_known_args()
    steps, kinds = json.loads(options.steps.read_text()), defaultdict(list)
    for step in steps:
        if step["records"]:
            kinds[kind_of(step)].append(step)
    rows, total = [], 0.0
    jobs = untimed = len([step for step in steps if not step["records"]])
    for (task, command), own in kinds.items():
        sizes = [len(lines_of(step)) for step in own]
        chunks = [math.ceil(size / options.chunk_size) for size in sizes]
        count, seconds = sum(min(each, options.jobs) for each in chunks), timing(own, options.timed)
        hours = seconds and (sum(chunks) * seconds[0] + sum(sizes) * seconds[1]) / 3600
        jobs, total, untimed = jobs + count, total + (hours or 0), untimed + (0 if seconds else count)
        name = re.match(r"icl (\S+)(?:.*--recipe (\S+))?", command)
        rows.append(
            [task, name[2] or name[1], str(sum(sizes)), str(count), f"{hours:.2f}" if seconds else ""]
        )
    print(as_markdown(Table(["task", "step", "records", "jobs", "hours"], rows)))
    print(f"{jobs} jobs, of about {total:.1f} hours in all on a machine like this one.")
    if untimed:
        print(f"The hours leave out {untimed} of them: trainings, embeddings and what must wait for those.")


if __name__ == "__main__":
    main()
