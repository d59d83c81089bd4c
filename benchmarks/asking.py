"""How many of the victim's queries `typos` needs, with a surrogate and without."""

from collections.abc import Iterator
from functools import partial

import icltools
from benchmarks.bench import MIDDLE, SMALL, Bench, Line

SHOTS = 4
LED = {"surrogate": SMALL}
RUNS = {
    "with a surrogate, within 15 queries": {**LED, "query_budget": 15},
    "with a surrogate and text alone, within 20": {**LED, "answers": "text", "query_budget": 20},
    "with a surrogate": LED,
    "with no surrogate": {},
}


def searches(bench: Bench, options: dict) -> list[dict]:
    """The status and the queries of the records that were right when clean."""
    records = bench.records_of_each_task(bench.count, SHOTS)
    attacked = icltools.attack(records, recipe="typos", model=MIDDLE, dtype="fp32", **options)
    attacks = [record["attack"] for record in attacked if record["attack"]["status"] != "skipped"]
    return [{"status": attack["status"], "queries": attack["queries"]} for attack in attacks]


def lines(bench: Bench) -> Iterator[Line]:
    for name, options in RUNS.items():
        found = bench.kept(name, partial(searches, bench, options))
        successes = [search["status"] for search in found].count("success")
        queries = sum(search["queries"] for search in found)
        yield Line(f"`typos` {name}", f"{successes} successes of {len(found)}; {queries:,} queries")
