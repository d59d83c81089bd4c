"""Each peer and icl on the same model, dtype, threads and prompts. Prints a Markdown table."""

import argparse
import os
import tempfile
from functools import cache, partial
from pathlib import Path

import icltools
from benchmarks import sides
from benchmarks.measure import apart, peak_tokens_per_second, timed
from benchmarks.stop_list import stand_in
from icltools.backends.local.loading import resolve_device, resolve_dtype
from icltools.hashing import dumps

HEADER = (
    "work | peer | queries/s, peer and icl | ratio | same answers | icl's tokens / trie nodes"
    " | share of matmul rate | peak MB, peer and icl | load s, peer and icl"
)


def comparisons(args, folder):
    """The name, the peer's name, the dtype and the two sides of each."""
    train = icltools.build_pool(args.data / "sst2/train.jsonl", task="sst2")
    (pool := folder / "pool.jsonl").write_bytes(b"".join(map(dumps, train)))

    def records(count, method, shots):
        queries = icltools.build_pool(args.data / "sst2/test.jsonl", task="sst2", sample=count)
        return list(icltools.retrieve(queries, pool=pool, method=method, shots=shots))

    model, dtype = args.model, apart(dtype_here, args.dtype)
    for name, method in (("fixed", "random"), ("retrieved", "bm25")):
        both = {
            "records": records(args.records, method, 16),
            "model": model,
            "dtype": dtype,
            "synonyms": args.synonyms,
        }
        yield (
            name,
            "TextAttack",
            dtype,
            partial(sides.textattack, **both),
            partial(sides.ours, recipe="textfooler", **both),
        )
    for recipe, count, shots in (("advicl", 2, 4), ("swap-labels", 8, 8)):
        side = partial(sides.ours, records(count, "bm25", shots), model, dtype, recipe)
        yield recipe, "--engine plain", dtype, partial(side, engine="plain"), side
    # In fp32, since in bf16 the peer's two label logits often tie.
    both = (records(5 * args.records, "random", 16), model, "fp32")
    yield (
        "scoring",
        "lm-evaluation-harness",
        "fp32",
        partial(sides.harness, *both),
        partial(sides.ours, *both),
    )
    texts = [record["text"] for record in train]
    rows, queries = sides.spliced(texts, 100_000, seed=0), sides.spliced(texts, 1000, seed=1)
    ours = partial(sides.our_bm25, rows, queries)
    yield "bm25", "rank-bm25", None, partial(sides.rank_bm25, rows, queries[: args.peer_queries]), ours
    yield "bm25", "bm25s", None, partial(sides.bm25s, rows, queries), ours


def dtype_here(name):
    return resolve_dtype(name, resolve_device(None))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument(
        "--data", type=Path, required=True, help="a folder with sst2/train.jsonl and test.jsonl"
    )
    parser.add_argument("--synonyms", type=Path)
    parser.add_argument("--dtype", default="auto", help="for the attacks")
    parser.add_argument(
        "--records", type=int, default=20, help="for each word attack; scoring takes five times as many"
    )
    parser.add_argument(
        "--peer-queries", type=int, default=50, help="how many of the 1,000 rank-bm25 is timed on"
    )
    parser.add_argument("--only", nargs="+", help="names from the first column")
    args = parser.parse_args()
    peak = cache(lambda dtype: apart(peak_tokens_per_second, args.model, dtype))
    print(f"| {HEADER} |\n{'| --- ' * (HEADER.count('|') + 1)}|")
    used = set()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(stand_in(Path(folder)), ICL_CACHE=folder)
        for name, peer_name, dtype, *pair in comparisons(args, Path(folder)):
            if args.only and name not in args.only:
                continue
            peer, ours = (apart(timed, side) for side in pair)
            same = sum(a == b for a, b in zip(peer.answers, ours.answers, strict=False))
            used |= {dtype} - {None}
            cells = [
                name,
                peer_name,
                f"{peer.rate:.2f}, {ours.rate:.1f}",
                f"{ours.rate / peer.rate:.1f}",
                f"{same} of {len(peer.answers)}" if peer.answers else "",
                f"{ours.tokens} / {ours.nodes}" if dtype else "",
                f"{ours.tokens / ours.seconds / peak(dtype)[0]:.0%}" if dtype else "",
                f"{peer.peak_mb:.0f}, {ours.peak_mb:.0f}",
                f"{peer.load_seconds:.1f}, {ours.load_seconds:.1f}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
    for dtype in sorted(used):
        print(
            f"\nMatrix products alone, {dtype}: {peak(dtype)[1]:.0f} GFLOP/s, {peak(dtype)[0]:.0f} tokens/s"
        )


if __name__ == "__main__":
    main()
