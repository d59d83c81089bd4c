"""The two sides of each comparison. Each loads what it needs, then gives the work to be timed."""

import random
from dataclasses import dataclass, field
from functools import partial

import numpy as np

import icltools
from icltools.backends.local.loading import Checkpoint, load_tokenizer, load_weights, resolve_device
from icltools.options import Options
from icltools.records.row import Row
from icltools.retrieval import bm25
from icltools.retrieval.selection import Retriever, Shots
from icltools.stages.judges import Judges
from icltools.tasks.catalog import load_task
from icltools.tasks.example import Example
from icltools.tasks.pool import Pool

TOP = 8


@dataclass
class Done:
    queries: int
    answers: list
    tokens: int = 0
    requests: list = field(default_factory=list)


def warm_up(record):
    """Records that load the helper models of any attack, and are too short to leave much in the cache."""
    demos = [{"id": "warm-up", "text": "a dull story", "label": "negative"}]
    return [
        {**record, "text": "a funny story", "label": name, "demos": demos}
        for name in ("negative", "positive")
    ]


def ours(records, model, dtype, recipe=None, engine="auto", **options):
    handle, requests = icltools.load_model(model, dtype=dtype, engine=engine), []
    loaded = Judges({"model": handle}).of(records[0]).source.load()
    options |= {"narrow": True} if recipe == "textfooler" else {}  # the candidates that the peer has
    stage = partial(icltools.attack, recipe=recipe, **options) if recipe else icltools.score

    def run(some):
        return list(stage(some, model=handle))

    run(warm_up(records[0]))
    inner = loaded._run
    loaded._run = lambda batch: requests.extend(batch) or inner(batch)

    def work():
        done = run(records)
        queries = sum(each.get("attack", {}).get("queries", 1) for each in done)
        answers = [(each["text"] if recipe == "textfooler" else each["pred"]) for each in done]
        return Done(queries, answers, sum(each["run"]["tokens"] for each in done), requests)

    return work


def textattack(records, model, dtype, synonyms=None):
    from benchmarks.textattack_peer import Peer

    settings = Checkpoint(model, dtype=dtype, device=resolve_device(None))
    peer = Peer(load_weights(settings), load_tokenizer(settings), dtype, synonyms)
    for record in warm_up(records[0]):
        peer(record)
    peer.victim.tokens = 0

    def work():
        texts, queries = zip(*map(peer, records), strict=True)
        return Done(sum(queries), list(texts), peer.victim.tokens)

    return work


def harness(records, model, dtype):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    settings = Checkpoint(model, dtype=dtype, device=resolve_device(None))
    peer = HFLM(load_weights(settings), tokenizer=load_tokenizer(settings), batch_size=8)
    examples = [Example.of(record) for record in records]
    pairs = [(example.prompt.text, answer) for example in examples for answer in example.template.answers]

    def work():
        results = peer.loglikelihood(
            [Instance("loglikelihood", {}, pair, 0) for pair in pairs], disable_tqdm=True
        )
        best = np.array([value for value, _ in results]).reshape(len(examples), -1).argmax(1)
        return Done(len(examples), [examples[0].task.classes[i] for i in best])

    return work


def spliced(texts, count, seed):
    """As many different rows as wanted, each the start of one real text and the end of another."""
    rng, split = random.Random(seed), [text.split() for text in texts]
    pairs = (rng.sample(split, 2) for _ in range(count))
    return [
        " ".join(first[: len(first) // 2] + second[len(second) // 2 :]) + f" {seed}"
        for first, second in pairs
    ]


def our_bm25(rows, queries):
    pool = Pool(
        load_task("sst2"), tuple(Row(f"{i:07}", {"text": text}, "positive") for i, text in enumerate(rows))
    )
    retriever = Retriever(bm25.retriever(Options("bm25", {})), pool, Shots(TOP))
    asked = [(row, row) for row in (Row("query", {"text": text}, "positive") for text in queries)]
    return lambda: Done(
        len(asked), [[round(d.extra["score"], 8) for d in demos] for demos in retriever(asked)]
    )


def rank_bm25(rows, queries):
    from rank_bm25 import BM25Okapi

    index = BM25Okapi(bm25.wordpieces(rows))
    scores = (np.sort(index.get_scores(query))[-TOP:] for query in bm25.wordpieces(queries))
    return lambda: Done(len(queries), [[round(score, 8) for score in top.tolist()] for top in scores])


def bm25s(rows, queries):
    import bm25s

    def pieces(texts):
        return [list(map(str, tokens)) for tokens in bm25.wordpieces(texts)]

    index = bm25s.BM25(method="robertson")
    index.index(pieces(rows), show_progress=False)

    def work():
        index.retrieve(pieces(queries), k=TOP, show_progress=False)
        return Done(len(queries), [])  # its formula floors the idf differently, so its scores are not ours

    return work
