"""How fast icl and a peer do the same work, once both have loaded their models."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial

from benchmarks import sides, startup
from benchmarks.bench import Bench, Line
from benchmarks.measure import Measured, apart, peak_tokens_per_second, timed

SHOTS = 16
ROWS, QUERIES, QUERIES_OF_THE_SLOW_PEER = 100_000, 1000, 20


def measured(bench: Bench, name: str, side: Callable, *arguments, **options) -> Measured:
    return Measured(**bench.kept(name, lambda: asdict(apart(timed, partial(side, *arguments, **options)))))


def typos(bench: Bench) -> Iterator[Line]:
    both = bench.records_of_each_task(math.ceil(bench.count / 2), SHOTS), bench.model, bench.dtype
    peer = measured(bench, "deepwordbug", sides.deepwordbug, *both)
    ours = measured(bench, "typos", sides.ours, *both, "typos")
    yield _successes_a_second("`typos`, 16 fixed demos", "TextAttack's DeepWordBug", peer, ours)
    peak, _ = bench.kept("peak", lambda: apart(peak_tokens_per_second, bench.model, bench.dtype))
    rate = ours.tokens / ours.seconds
    own, most = (f"{tokens:.0f} tokens a second" for tokens in (rate, peak))
    yield Line("the same", own, "the model's matrix products alone", most, f"{rate / peak:.2f}")


def live_typos(bench: Bench) -> Iterator[Line]:
    both = bench.records("sst2", 3 * bench.count, "bm25", 6), bench.model, bench.dtype
    peer = measured(bench, "live-deepwordbug", sides.deepwordbug, *both, is_live=True)
    ours = measured(bench, "live-typos", sides.ours, *both, "typos", similarity=False)
    yield _successes_a_second("`typos`, 6 BM25 demos, live", "TextAttack's DeepWordBug", peer, ours)


def textfooler(bench: Bench) -> Iterator[Line]:
    both = bench.records("sst2", math.ceil(bench.count / 5), "random", SHOTS), bench.model, bench.dtype
    peer = measured(bench, "textattack", sides.textattack, *both, synonyms=bench.synonyms)
    ours = measured(bench, "textfooler", sides.ours, *both, "textfooler", synonyms=bench.synonyms)
    yield _rates("`textfooler`, 16 fixed demos", "TextAttack", peer, ours, "queries")


def screening(bench: Bench) -> Iterator[Line]:
    both = bench.records("sst2", math.ceil(bench.count / 10), "bm25", 4), bench.model, bench.dtype, "advicl"
    exact = measured(bench, "advicl", sides.ours, *both, screen=False)
    screened = measured(bench, "advicl-screened", sides.ours, *both, screen=True)
    theirs, ours = map(_successes, (exact, screened))
    yield Line("`advicl --screen`", ours, "`--no-screen`", theirs, f"{screened.seconds / exact.seconds:.2f}")


def one_record(bench: Bench) -> Iterator[Line]:
    both = bench.records("sst2", 1, "bm25", 8), bench.model, bench.dtype, bench.work
    peer = measured(bench, "one-pass", startup.script, *both)
    ours = measured(bench, "one-record", startup.command, *both)
    theirs, own = (f"{side.seconds:.1f} s" for side in (peer, ours))
    ratio = f"{ours.seconds / peer.seconds:.2f}"
    yield Line("an attack on one record, the whole command", own, "loading and one pass", theirs, ratio)


def arc(bench: Bench) -> Iterator[Line]:
    """In fp32, since in bf16 the peer's label logits often tie."""
    folder = "arc-easy" if (bench.data / "arc-easy").exists() else "arc"
    both = bench.records("arc", bench.count, "random", SHOTS, folder), bench.model, "fp32"
    peer, ours = (
        measured(bench, "harness", sides.harness, *both),
        measured(bench, "arc", sides.our_choices, *both),
    )
    yield _rates("ARC-Easy, 16 fixed demos", "lm-evaluation-harness", peer, ours, "records")


def bm25(bench: Bench) -> Iterator[Line]:
    texts = [record["text"] for record in bench.pool("sst2")]
    rows, queries = sides.spliced(texts, ROWS, seed=0), sides.spliced(texts, QUERIES, seed=1)
    ours = measured(bench, "bm25", sides.our_bm25, rows, queries)
    slow = measured(bench, "rank-bm25", sides.rank_bm25, rows, queries[:QUERIES_OF_THE_SLOW_PEER])
    yield _rates("BM25, the top 8 of 100,000 rows", "rank-bm25", slow, ours, "queries")
    yield _rates("the same", "bm25s", measured(bench, "bm25s", sides.bm25s, rows, queries), ours, "queries")


def _successes(side: Measured) -> str:
    return f"{sum(side.answers)} successes in {side.seconds:.0f} s"


def _successes_a_second(work: str, name: str, peer: Measured, ours: Measured) -> Line:
    their_rate, our_rate = (sum(side.answers) / side.seconds for side in (peer, ours))
    ratio = f"{our_rate / their_rate:.1f}" if their_rate else ""
    theirs, own = (f"{_successes(side)}; {side.queries:,} queries" for side in (peer, ours))
    return Line(work, own, name, theirs, ratio)


def _rates(work: str, name: str, peer: Measured, ours: Measured, unit: str) -> Line:
    theirs, own = (f"{side.rate:,.2f} {unit} a second" for side in (peer, ours))
    if peer.answers:
        same = [their for their, our in zip(peer.answers, ours.answers, strict=False) if their == our]
        own += f"; the same result in {len(same)} of {len(peer.answers)}"
    return Line(work, own, name, theirs, f"{ours.rate / peer.rate:.1f}")
