"""Each peer and icl on the same model, dtype, threads and prompts. Prints a Markdown table."""

import argparse
import os
import platform
import re
import tempfile
from functools import cache, partial
from pathlib import Path

import icltools
from benchmarks import sides, startup
from benchmarks.measure import apart, peak_tokens_per_second, timed
from benchmarks.stop_list import stand_in
from icltools.backends.local.loading import resolve_device, resolve_dtype

HEADER = "work | peer | dtype | a second, peer and icl | ratio | answers | share of matmul rate | peak MB"


def comparisons(args, folder):
    """The name, the peer's name, the dtype and the two sides of each. A side of None can't run here."""

    @cache
    def pool(task, name):
        path = args.data / name if (args.data / name).exists() else args.data / task
        return path, icltools.build_pool(path / "train.jsonl", task=task)

    def records(count, method, shots, task="sst2", name="sst2"):
        path, rows = pool(task, name)
        queries = icltools.build_pool(path / "test.jsonl", task=task, sample=count)
        return list(icltools.retrieve(queries, pool=rows, method=method, shots=shots))

    model, dtype = args.model, apart(dtype_here, args.dtype)
    for name, method in (("fixed", "random"), ("retrieved", "bm25")):
        both = {
            "records": records(args.records, method, 16),
            "model": model,
            "dtype": dtype,
            "synonyms": args.synonyms,
        }
        # In fp32 on a CPU the peer needs most of an hour, so there it runs only if asked to.
        peer = partial(sides.textattack, **both) if dtype != "fp32" or args.dtype == "fp32" else None
        yield (
            f"textfooler-{name}",
            "TextAttack",
            dtype,
            peer,
            partial(sides.ours, recipe="textfooler", **both),
        )
    side = partial(sides.ours, records(args.demo_records, "bm25", 8), model, dtype, "advicl")
    yield "advicl", "--engine plain", dtype, partial(side, engine="plain"), partial(side, screen=True)
    side = partial(sides.ours, records(args.records, "bm25", 8), model, dtype, "auto")
    yield "auto", "--no-screen", dtype, side, partial(side, screen=True)
    one = records(1, "bm25", 8), model, dtype, folder
    yield (
        "one-record",
        "load and one pass",
        dtype,
        partial(startup.script, *one),
        partial(startup.command, *one),
    )

    # In fp32, since in bf16 the peer's label logits often tie.
    both = (records(5 * args.records, "random", 16, "arc", "arc-easy"), model, "fp32")
    yield (
        "arc",
        "lm-evaluation-harness",
        "fp32",
        partial(sides.harness, *both),
        partial(sides.our_choices, *both),
    )

    texts = [record["text"] for record in pool("sst2", "sst2")[1]]
    rows, queries = sides.spliced(texts, 100_000, seed=0), sides.spliced(texts, 1000, seed=1)
    ours = partial(sides.our_bm25, rows, queries)
    yield "bm25", "rank-bm25", None, partial(sides.rank_bm25, rows, queries[: args.peer_queries]), ours
    yield "bm25", "bm25s", None, partial(sides.bm25s, rows, queries), ours


def dtype_here(name):
    return resolve_dtype(name, resolve_device(None))


def processor():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{named[1] if named else platform.processor()}, {os.cpu_count()} cores"


def compared(name, peer, ours):
    """The cells for the rates, their ratio and the answers."""
    if not peer:
        return [f"{ours.rate:.1f} queries", "not run: no bf16 here", ""]
    if name in ("advicl", "auto"):
        rates = [sum(side.answers) / side.seconds for side in (peer, ours)]
        answers = f"{sum(peer.answers)} and {sum(ours.answers)} successes in {len(ours.answers)} records"
        return [
            f"{rates[0]:.4f}, {rates[1]:.4f} successes",
            f"{rates[1] / rates[0]:.1f}" if rates[0] else "",
            answers,
        ]
    if name == "one-record":
        return [
            f"{peer.seconds:.1f} s, {ours.seconds:.1f} s",
            f"{ours.seconds / peer.seconds:.2f} times as long",
            "",
        ]
    same = sum(a == b for a, b in zip(peer.answers, ours.answers, strict=False))
    answers = f"the same in {same} of {len(peer.answers)}" if peer.answers else ""
    return [f"{peer.rate:.2f}, {ours.rate:.1f} queries", f"{ours.rate / peer.rate:.1f}", answers]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, required=True, help="has sst2/, and arc-easy/ or arc/")
    parser.add_argument("--synonyms", type=Path)
    parser.add_argument("--dtype", default="auto", help="for the attacks")
    parser.add_argument(
        "--records", type=int, default=20, help="for a word attack; arc takes five times as many"
    )
    parser.add_argument("--demo-records", type=int, default=6, help="for advicl")
    parser.add_argument(
        "--peer-queries", type=int, default=20, help="how many of the 1,000 rank-bm25 is timed on"
    )
    parser.add_argument("--only", nargs="+", help="names from the first column")
    args = parser.parse_args()
    peak, used = cache(lambda dtype: apart(peak_tokens_per_second, args.model, dtype)), set()
    print(f"{processor()}\n\n| {HEADER} |\n{'| --- ' * (HEADER.count('|') + 1)}|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(stand_in(Path(folder)), ICL_CACHE=folder)
        for name, peer_name, dtype, *pair in comparisons(args, Path(folder)):
            if args.only and name not in args.only:
                continue
            peer, ours = (side and apart(timed, side) for side in pair)
            used |= {dtype} - {None}
            share = f"{ours.tokens / ours.seconds / peak(dtype)[0]:.0%}" if ours.tokens else ""
            memory = ", ".join(f"{side.peak_mb:.0f}" for side in (peer, ours) if side)
            cells = [name, peer_name, dtype or "", *compared(name, peer, ours), share, memory]
            print(f"| {' | '.join(cells)} |", flush=True)
    for dtype in sorted(used):
        tokens, gflops = peak(dtype)
        print(f"\nMatrix products alone, {dtype}: {gflops:.0f} GFLOP/s, {tokens:.0f} tokens/s")


if __name__ == "__main__":
    main()
