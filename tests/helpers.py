import json
import sys
import time
from pathlib import Path

import pytest

FAULTS = Path(__file__).parent / "faults"


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def parse(text):
    return [json.loads(line) for line in text.split("\n") if line]


def fault(name):
    """The records of a file in tests/faults."""
    return parse((FAULTS / name).read_text())


def row(identity, text, label="positive", **more):
    return {"id": identity, "task": "sst2", "text": text, "label": label, **more}


def assert_same_results(ours, theirs):
    """The same records in the same order, with the same edits."""
    assert [(r["id"], r["pred"], r.get("attack", {}).get("edits"), r["setup"]) for r in ours] == [
        (r["id"], r["pred"], r.get("attack", {}).get("edits"), r["setup"]) for r in theirs
    ]
    for one, other in zip(ours, theirs, strict=True):
        assert one["probs"] == pytest.approx(other["probs"], abs=1e-4)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def calls_in(work):
    """How many functions it calls, which measures its work with no clock."""
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += event in ("call", "c_call")

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count
