"""A user's program against the Python API of release 1. It runs in the folder of stored files."""

import json

import icltools
from icltools import extend

MODEL = {"model": "model", "dtype": "fp32"}

queries = icltools.build_pool("examples/data/sst2/test.jsonl", task="sst2", sample=8, seed=2)
own = icltools.build_pool(
    "examples/tickets.csv", task="tickets.toml", column_names={"label": "Team"}, labels={}, encoding="utf-8"
)
records = list(icltools.retrieve(queries, pool="pool.jsonl", method="random", shots_per_class=2, seed=3))
prompted = icltools.prompt(records, templates=["held-out-1"])
voted = icltools.defend(records, method="vote", groups=2)
near = icltools.retrieve(queries, pool="pool.jsonl", method="examples/plugins.py:same_length", shots=2)
lowered = icltools.defend(near, method="examples/plugins.py:lower_case")
swapped = list(icltools.attack(records, recipe="swap-labels", max_swaps=1, query_budget=20, **MODEL))
runs = {
    "calibrated": icltools.score(prompted, calibrate=True, engine="plain", keep_going=True, **MODEL),
    "voted": icltools.score(voted, **MODEL),
    "swapped": swapped,
    "judged": icltools.score(swapped, model="backdoored"),
    "shouted": icltools.attack(lowered, recipe="examples/plugins.py:shout", ending="!", **MODEL),
    "stored": icltools.read("swapped.jsonl"),
}
printed = {"own": [each["id"] for each in own], "extend": sorted(extend.__all__)}
for name, results in runs.items():
    (figures,) = icltools.summarize(results, by=[], over=["seed"], baseline=None)
    printed[name] = [figures.get(key) for key in ("n", "clean_accuracy", "asr", "mean_queries")]
try:
    icltools.build_pool("examples/tickets.csv", task="no-such-task")
except icltools.UserError:
    printed["refused"] = True
print(json.dumps(printed))
