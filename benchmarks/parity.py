"""Whether our greedy search ends where TextAttack's does.

python -m benchmarks.parity MODEL RECORDS [SYNONYMS]
"""

import os
import sys
import tempfile
from pathlib import Path

import icltools
from benchmarks import sides
from benchmarks.stop_list import stand_in


def differences(records, model, synonyms=None):
    """The id and the two final texts of each record on which the searches part, and how many we edited."""
    theirs = sides.textattack(records, model, "fp32", synonyms)().answers
    ours = sides.ours(records, model, "fp32", "textfooler", synonyms=synonyms)().answers
    rows = list(zip(records, ours, theirs, strict=True))
    return [(r["id"], a, b) for r, a, b in rows if a != b], sum(r["text"] != a for r, a, _ in rows)


if __name__ == "__main__":
    model, path, *table = sys.argv[1:]
    records = list(icltools.read(path))
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(stand_in(Path(folder)))
        parted, edited = differences(records, model, *table)
    print(f"{len(records) - len(parted)} of {len(records)} end on the same text; {edited} were edited")
    for identity, ours, theirs in parted:
        print(f"{identity}\n  icl:        {ours}\n  TextAttack: {theirs}")
