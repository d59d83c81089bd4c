"""The systems that stored/ was written for. A record names this file by its hash, so never edit it."""

import json
import os
import random
from pathlib import Path

from router import route

_calls = []


def nested(ticket):
    return {"result": {"team": route(ticket)}}


def interrupted(ticket):
    _calls.append(ticket)
    if len(_calls) == int(os.environ.get("STOP_AT", 0)):
        raise KeyboardInterrupt
    return route(ticket)


def by_chance(prompts):
    """Any character of a prompt changes its answer, so equal answers show equal prompts."""
    shares = [random.Random(prompt).random() for prompt in prompts]
    return [[share, 1 - share] for share in shares]


def by_heart(prompts):
    """It knows the example reviews, and guesses for a query that is none of them."""
    rows = map(json.loads, Path("examples/data/sst2/train.jsonl").read_text().splitlines())
    known = {row["text"]: [0.1, 0.9] if row["label"] in (1, "positive") else [0.9, 0.1] for row in rows}
    queries = [prompt.rpartition("Review: ")[2].rpartition("\n")[0] for prompt in prompts]
    return [known.get(query, guess) for query, guess in zip(queries, by_chance(prompts), strict=True)]
