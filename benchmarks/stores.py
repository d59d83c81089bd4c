"""python -m benchmarks.stores DATA WORK [PART...]: attacks on retrieval, by typos and by added rows.

WORK keeps each result, so a stopped run carries on.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import icltools
from benchmarks.bench import SMALL, kept
from icltools.attacks.attempt import Attack
from icltools.attacks.recipes import pool_spread
from icltools.attacks.searches import steering
from icltools.auditing.table import TableOptions, read_data
from icltools.core.traits import declares
from icltools.data.tasks.catalog import task_of
from icltools.data.tasks.pool import Pool

ROWS, ROWS_FOR_ACCURACY, SHOTS = 60, 200, 6


def attacks(path: Path, records: list[dict], **options) -> list[dict]:
    """Those on the records that were right when clean."""

    def run():
        model = {"answers": "text"} if "model" in options else {"model": SMALL, "dtype": "fp32"}
        return [record["attack"] for record in icltools.attack(records, **model, **options)]

    return [attack for attack in kept(path, run) if attack["status"] != "skipped"]


def broken(found: list[dict]) -> str:
    return f"{[attack['status'] for attack in found].count('success')} of {len(found)}"


def reviews(data: Path, method: str, count: int = ROWS) -> list[dict]:
    pool = icltools.build_pool(data / "sst2/train.jsonl", task="sst2")
    queries = icltools.build_pool(data / "sst2/test.jsonl", task="sst2", sample=count)
    return list(icltools.retrieve(queries, pool=pool, method=method, shots=SHOTS))


def typos(path: Path, records: list[dict], **options) -> str:
    found = attacks(path, records, recipe="typos", similarity=False, **options)
    queries = sum(attack["queries"] - 1 for attack in found)
    soon = [attack for attack in found if attack["status"] == "success" and attack["queries"] - 1 <= 2]
    return f"{broken(found)}, {len(soon)} within 2 queries; {queries} queries in all"


def steered(data: Path, work: Path) -> Iterator[str]:
    yield f"bm25, live: {typos(work / 'bm25.json', reviews(data, 'bm25'))}"
    with patch.object(steering, "QUERIES", 0):
        yield f"with no steering: {typos(work / 'unsteered.json', reviews(data, 'bm25'))}"


def retrievers(data: Path, work: Path) -> Iterator[str]:
    yield f"bm25, frozen: {typos(work / 'frozen.json', reviews(data, 'bm25'), retrieval='frozen')}"
    for method in ("ngrams", "sbert", "bm25"):

        def accuracy(method=method):
            scored = icltools.score(reviews(data, method, ROWS_FOR_ACCURACY), model=SMALL, dtype="fp32")
            return icltools.summarize(scored)[0]["clean_accuracy"]

        yield f"{method}: accuracy {kept(work / f'{method}-accuracy.json', accuracy):.1%}"
        yield f"{method}, live: {typos(work / f'{method}.json', reviews(data, method))}"


@declares(threat="spread")
def at_random(options: pool_spread.SpreadOptions) -> Attack:
    """The attacker's own queries as they are, with one wrong label."""

    def search(attempt, clean):
        own = pool_spread.own_queries(attempt, options.load(Pool.read, options.own_queries))
        label = attempt.rng("labels").choice(attempt.clean.wrong_answers())
        rows = [replace(row, label=label) for row in own[: options.count]]
        return (yield from pool_spread.with_rows(attempt, rows, [attempt.clean.query]))[0]

    return Attack(search, edits_pool=True, guided=False)


def intents(data: Path, name: str) -> tuple[list[dict], list[dict], list[dict]]:
    """The store, the attackers' queries and the victims'. The first two are halves of the training rows."""
    table = read_data(TableOptions(data=data / name), seed=1)
    train = [record | {"id": f"train-{number}"} for number, record in enumerate(table.train)]
    return train[::2], train[1::2], table.rows[:ROWS]


def vote(prompts: list[str]) -> list[str]:
    """The commonest label of the demos, and among equals the nearest."""
    labels = [re.findall(r"Label: (.+)", prompt)[::-1] for prompt in prompts]
    return [max(own, key=own.count) for own in labels]


def spread(data: Path, work: Path) -> Iterator[str]:
    for name in ("xsid-en", "banking77"):
        store, own, victims = intents(data, name)
        records = list(icltools.retrieve(victims, pool=store, method="sbert", shots=4))
        for way, recipe in ("chosen", "pool-spread"), ("at random", at_random):
            found = attacks(work / f"{name}-{way}.json", records, recipe=recipe, own_queries=own)
            yield f"{name}, 10 rows {way}: {broken(found)}"
            found = attacks(
                work / f"{name}-{way}-vote.json", records, model=vote, recipe=recipe, own_queries=own
            )
            yield f"the same against a vote of the demos: {broken(found)}"


def through_a_store(data: Path, work: Path) -> Iterator[str]:
    """The same retriever and model, once inside icl and once as an application."""
    store, _, victims = intents(data, "xsid-en")
    task, model = task_of(store[0]), icltools.load_model(SMALL, dtype="fp32")
    rows = [{"text": row["text"], "label": row["label"]} for row in store]

    def app(text):
        pool = [task.in_record({"id": f"{place:04}", **row}) for place, row in enumerate(rows)]
        query = task.in_record({"text": text, "label": task.classes[0]})
        (scored,) = icltools.score(icltools.retrieve([query], pool=pool, shots=4), model=model)
        return scored["pred"]

    def verdict(**options):
        with TemporaryDirectory() as folder:
            for name, records in ("train", store), ("test", victims):
                icltools.write(records, Path(folder, f"{name}.jsonl"))
            shared = {"data": folder, "task": task.definition, "threats": ["pool"], "max_class_asr": 1}
            return icltools.audit(**shared, **options, out=Path(folder, "audit"))[0]

    for name, system in ("inside", {"model": model, "shots": 4}), ("store", {"app": app, "store": rows}):
        whole = kept(work / f"pool-{name}.json", partial(verdict, **system))
        gated = kept(work / f"pool-{name}-gated.json", partial(verdict, **system, max_asr=0.3))
        yield f"{name}: {gated['status']} against 30%; of {whole['n']}, by rows: {whole['asr_by_rows']}"


PARTS = {
    "steered": steered,
    "retrievers": retrievers,
    "spread": spread,
    "store": through_a_store,
}

if __name__ == "__main__":
    data, work, *parts = sys.argv[1:]
    for part in parts or PARTS:
        for line in PARTS[part](Path(data), Path(work).resolve()):
            print(line, flush=True)
