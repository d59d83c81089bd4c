"""Each peer and icl on the same model, dtype, threads and records. Prints one Markdown table."""

import argparse
import os
import platform
import re
import tempfile
from dataclasses import astuple
from pathlib import Path

from benchmarks import asking, audits, rates
from benchmarks.bench import SMALL, Bench
from benchmarks.stop_list import stand_in

HEADER = ("work", "icl", "peer", "the peer", "ratio")
PARTS = {
    "asking": asking.lines,
    "audit-requests": audits.lines_of_requests,
    "audit-time": audits.lines_of_time,
    "large": audits.lines_of_a_large_model,
    "typos": rates.typos,
    "live-typos": rates.live_typos,
    "textfooler": rates.textfooler,
    "screening": rates.screening,
    "one-record": rates.one_record,
    "arc": rates.arc,
    "bm25": rates.bm25,
}


def processor():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{named[1] if named else platform.processor()}, {os.cpu_count()} cores"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has sst2/, cr/, and arc-easy/ or arc/")
    parser.add_argument("--work", type=Path, required=True, help="keeps each result; remove it to start anew")
    parser.add_argument("--model", default=SMALL, help="for the rates")
    parser.add_argument("--dtype", default="fp32", help="for the rates")
    parser.add_argument("--synonyms", type=Path)
    parser.add_argument("--records", type=int, default=20, help="of each task; slow peers get a part")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(
        args.data.resolve(), args.work.resolve(), args.model, args.dtype, args.records, args.synonyms
    )
    print(f"{processor()}\n\n| {' | '.join(HEADER)} |\n{'| --- ' * len(HEADER)}|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(stand_in(Path(folder)), ICL_CACHE=folder)
        for name in args.only:
            for line in PARTS[name](bench):
                print(f"| {' | '.join(astuple(line))} |", flush=True)


if __name__ == "__main__":
    main()
