"""python -m benchmarks.device MODEL: whether the engine and training work on this machine's best device."""

import math
import sys
import tempfile
import time
from pathlib import Path

import icltools
from icltools.models.local.loading import resolve_device, resolve_dtype

DATA = Path(__file__).parent.parent / "examples/data/sst2"
RECORDS, SHOTS, QUERY_BUDGET, STEPS = 4, 8, 16, 4
TOLERANCES = {"fp32": 1e-3, "bf16": 0.1, "fp16": 0.02}
"""For the difference between two probabilities."""


def engine_agrees(model: str, dtype: str, records: list[dict]) -> bool:
    """The engine searches, and plain passes then answer the texts that it ended on."""
    workspace, searches = icltools.Workspace(), {}
    for engine in ("auto", "plain"):
        options = {"model": model, "dtype": dtype, "engine": engine, "workspace": workspace}
        list(icltools.score(records[-1:], **options))  # which loads the model
        started = time.perf_counter()
        attacked = icltools.attack(
            records, recipe="typos", similarity=False, query_budget=QUERY_BUDGET, **options
        )
        searches[engine] = done = list(attacked)
        rate = sum(record["attack"]["queries"] for record in done) / (time.perf_counter() - started)
        print(f"{dtype}, the {done[0]['run']['engine']} engine: {rate:.1f} queries a second", flush=True)
    pairs = zip(searches["auto"], icltools.score(searches["auto"], **options), strict=True)
    difference = max(abs(one["probs"]["positive"] - other["probs"]["positive"]) for one, other in pairs)
    print(f"{dtype}: their probabilities differ by at most {difference:.1g}; {TOLERANCES[dtype]} is allowed")
    return difference <= TOLERANCES[dtype]


def training_works(model: str, pool: list[dict], checkpoints: bool) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        log = icltools.finetune(
            pool, model=model, steps=STEPS, gradient_checkpointing=checkpoints, out=Path(folder) / "model"
        )
    losses = [line["loss"] for line in log if "loss" in line]
    what = "training with --gradient-checkpointing" if checkpoints else "training"
    print(f"{what}: the losses are {', '.join(f'{loss:.2f}' for loss in losses)}")
    return len(losses) == STEPS and all(map(math.isfinite, losses))


def main(model: str) -> None:
    device = resolve_device(None)
    print(f"{model} on {device}", flush=True)
    pool = icltools.build_pool(DATA / "train.jsonl", task="sst2")
    queries = icltools.build_pool(DATA / "test.jsonl", task="sst2", sample=RECORDS)
    records = list(icltools.retrieve(queries, pool=pool, method="random", shots=SHOTS))
    dtypes = dict.fromkeys(["fp32", resolve_dtype("auto", device)])
    results = [engine_agrees(model, dtype, records) for dtype in dtypes]
    results += [training_works(model, pool, checkpoints) for checkpoints in (False, True)]
    if not all(results):
        sys.exit(f"a check failed, so do not trust results from {device}")
    print("every check passed")


if __name__ == "__main__":
    main(sys.argv[1])
