"""A user's program against the Python API of release 3fbb27e. It runs in the folder of stored files."""

import inspect
import json
import runpy

import pandas

import icltools
from icltools import extend

parts = runpy.run_path("parts.py")
workspace = icltools.Workspace()
model = icltools.load_model("model", dtype="fp32", workspace=workspace)
frame = pandas.read_json("examples/data/sst2/train.jsonl", lines=True)
pool, queries = icltools.split(icltools.build_pool(frame, task="sst2"), test=6, seed=2)
records = list(icltools.retrieve(queries, pool=pool, method=parts["shortest"], shots=2, workspace=workspace))
drawn = icltools.retrieve(queries, pool=pool, method="random", shots=2, draws=2)
guarded = icltools.defend(records, method=parts["no_marks"], mark="_")
own = parts["Lengths"]()
runs = {
    "stretched": icltools.attack(records, recipe=parts["stretch"], times=3, model=model),
    "erased": icltools.attack(records, recipe=parts["erase"], options={"mark": "?"}, model=own),
    "guarded": icltools.attack(guarded, recipe=parts["erase"], model=own),
    "poisoned": icltools.attack(records, recipe="pool-poison", count=2, model=model, workspace=workspace),
    "drawn": icltools.score(drawn, model=lambda prompts: [{"negative": 0.4, "positive": 0.6}] * len(prompts)),
    "written": icltools.score(records, model=own, answers="text"),
}
printed = {}
for name, results in runs.items():
    table = icltools.asr(results)
    figures = [key for key in ("n", "clean_accuracy", "asr", "mean_queries") if key in table]
    printed[name] = [round(float(table[key][0]), 6) for key in figures]
printed["flagged"] = [row["id"] for row in icltools.audit_pool(pool) if row["meta"]["audit"]["flagged"]]
printed["names"] = {
    "parts": [f"{part['kind']} {part['name']}" for part in icltools.list_parts()],
    **{
        name: list(inspect.signature(getattr(module, name)).parameters)
        for module in (icltools, extend)
        for name in module.__all__
        if name != "UserError"
    },
}
print(json.dumps(printed))
