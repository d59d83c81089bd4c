"""The two sides of each comparison. Each loads what it needs, then gives the work to be timed."""

import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import icltools
from icltools.attacks.attempt import Attempt
from icltools.attacks.constraints import sentence_similarity
from icltools.core.options import Options
from icltools.core.scheduler import schedule
from icltools.data.row import Row
from icltools.data.tasks.catalog import load_task
from icltools.data.tasks.example import Example
from icltools.data.tasks.pool import Pool
from icltools.models.local.loading import Checkpoint, load_tokenizer, load_weights, resolve_device
from icltools.system.retrieval import bm25
from icltools.system.retrieval.bm25 import from_the_hub
from icltools.system.retrieval.selection import Retriever, Shots
from icltools.system.system import System

TOP = 8


@dataclass
class Done:
    queries: int
    answers: list
    tokens: int = 0
    forbidden: Callable[[], int] = int
    """Counts the queries that a search which checks its constraints first would not have made."""


def warm_up(record):
    """Records that load the helper models of any attack, and are too short to leave much in the cache."""
    demos = [{"id": "warm-up", "text": "a dull story", "label": "negative"}]
    return [
        {**record, "text": "a funny story", "label": name, "demos": demos}
        for name in ("negative", "positive")
    ]


def ours(records, model, dtype, recipe, engine="auto", **options):
    handle, steps, sift = icltools.load_model(model, dtype=dtype, engine=engine), [], Attempt.sift
    list(icltools.attack(warm_up(records[0]), recipe=recipe, model=handle, retrieval="frozen", **options))
    Attempt.sift = lambda self, candidates: steps.append((self.clean, candidates)) or sift(self, candidates)

    def forbidden():
        similar = sentence_similarity(Options("bench", {}, dtype=dtype))
        return sum(len(candidates) for _, candidates in steps) - sum(
            map(len, schedule(similar(*step) for step in steps))
        )

    def work():
        done = list(icltools.attack(records, recipe=recipe, model=handle, **options))
        queries, tokens = (
            sum(record[key][name] for record in done)
            for key, name in (("attack", "queries"), ("run", "tokens"))
        )
        if recipe == "textfooler":
            return Done(queries, [record["text"] for record in done], tokens, forbidden)
        return Done(queries, [record["attack"]["status"] == "success" for record in done], tokens)

    return work


def our_choices(records, model, dtype):
    """Each record's answer under `acc`, and under `acc_norm`."""
    handle = icltools.load_model(model, dtype=dtype)

    def work():
        done = list(
            icltools.score(icltools.prompt(records, templates=["default", "normalized"]), model=handle)
        )
        answers = [
            (plain["pred"], normalized["pred"])
            for plain, normalized in zip(done[::2], done[1::2], strict=True)
        ]
        return Done(len(records), answers, sum(record["run"]["tokens"] for record in done))

    return work


def textattack(records, model, dtype, synonyms=None):
    from benchmarks.textattack_peer import Peer

    settings = Checkpoint(model, dtype=dtype, device=resolve_device(None))
    peer = Peer(load_weights(settings), load_tokenizer(settings), dtype, synonyms, narrow=None)
    for record in warm_up(records[0]):
        peer(record)
    peer.victim.tokens = 0

    def work():
        texts, queries = zip(*map(peer, records), strict=True)
        return Done(sum(queries), list(texts), peer.victim.tokens)

    return work


def deepwordbug(records, model, dtype, is_live=False):
    from benchmarks.textattack_peer import DeepWordBug

    settings = Checkpoint(model, dtype=dtype, device=resolve_device(None))
    peer = DeepWordBug(load_weights(settings), load_tokenizer(settings))
    for record in warm_up(records[0]):
        peer(record)
    if is_live:
        peer.victim.retriever = icltools.Workspace().start(System.of(records[0])).retriever

    def work():
        successes, queries = zip(*map(peer, records), strict=True)
        return Done(sum(queries), list(successes))

    return work


def harness(records, model, dtype):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    settings = Checkpoint(model, dtype=dtype, device=resolve_device(None))
    peer = HFLM(load_weights(settings), tokenizer=load_tokenizer(settings), batch_size=8)
    examples = [Example.of(record) for record in records]
    pairs = [
        (example.prompt.text, f" {text}") for example in examples for text in example.query.choices.values()
    ]

    def work():
        asked = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
        results, answers = iter(peer.loglikelihood(asked, disable_tqdm=True)), []
        for example in examples:
            letters, texts = zip(*example.query.choices.items(), strict=True)
            scores = np.array([next(results)[0] for _ in texts])
            answers.append((letters[scores.argmax()], letters[(scores / list(map(len, texts))).argmax()]))
        return Done(len(examples), answers)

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

    index = BM25Okapi(from_the_hub()(rows))
    scores = (np.sort(index.get_scores(query))[-TOP:] for query in from_the_hub()(queries))
    return lambda: Done(len(queries), [[round(score, 8) for score in top.tolist()] for top in scores])


def bm25s(rows, queries):
    import bm25s

    def pieces(texts):
        return [list(map(str, tokens)) for tokens in from_the_hub()(texts)]

    index = bm25s.BM25(method="robertson")
    index.index(pieces(rows), show_progress=False)

    def work():
        index.retrieve(pieces(queries), k=TOP, show_progress=False)
        return Done(len(queries), [])  # its formula floors the idf differently, so its scores are not ours

    return work
