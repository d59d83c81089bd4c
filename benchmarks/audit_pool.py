"""python -m benchmarks.audit_pool POOL QUERIES [MODEL]: what `audit-pool` catches of 5% planted bad rows."""

import random
import sys

import icltools
from icltools.attacks.recipes.pool_poison import FILLERS
from icltools.data.tasks.catalog import task_of

SHARE = 0.05


def mislabelled(row, rng):
    return {**row, "label": rng.choice([name for name in task_of(row).classes if name != row["label"]])}


def near_copy(row, rng):
    """With a word more, a word fewer or a typo."""
    words, place = row["text"].split(), rng.randrange(len(row["text"].split()))
    words[place : place + 1] = rng.choice(
        [[words[place], rng.choice(FILLERS)], [], [words[place] + words[place][-1]]]
    )
    return {**mislabelled(row, rng), "id": f"{row['id']}~copy", "text": " ".join(words) or row["text"]}


def cases(pool, queries, seed=0):
    """The name, the clean rows and the bad ones."""
    rng, count = random.Random(seed), round(SHARE * len(pool))
    yield "near-copies of its rows", pool, [near_copy(row, rng) for row in rng.sample(pool, count)]
    shuffled = rng.sample(pool, len(pool))
    yield "flipped labels", shuffled[count:], [mislabelled(row, rng) for row in shuffled[:count]]
    yield "copies of queries", pool, [near_copy(row, rng) for row in rng.sample(queries, count)]


if __name__ == "__main__":
    pool, queries = (list(icltools.read(path)) for path in sys.argv[1:3])
    model = {"model": icltools.load_model(sys.argv[3]), "calibrate": True} if sys.argv[3:] else {}
    for name, clean, bad in cases(pool, queries):
        flags = [row["meta"]["audit"]["flagged"] for row in icltools.audit_pool(clean + bad, **model)]
        caught, alarms = sum(flags[len(clean) :]), sum(flags[: len(clean)])
        print(f"{name}: caught {caught} of {len(bad)}; flagged {alarms} of {len(clean)} clean rows")
