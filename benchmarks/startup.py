"""A whole command on one record, beside a script that only loads the model and runs one pass."""

import subprocess
import sys
from functools import partial

import icltools
from benchmarks.sides import Done
from icltools.data.tasks.example import Example
from icltools.models.local.loading import DTYPES

SCRIPT = """
import sys, torch, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype={dtype})
with torch.inference_mode():
    model(**tokenizer(sys.argv[2], return_tensors="pt"))
"""


def script(records, model, dtype, folder):
    return _warmed("-c", SCRIPT.format(dtype=DTYPES[dtype]), model, Example.of(records[0]).prompt.text)


def command(records, model, dtype, folder):
    icltools.write(records, path := folder / "one.jsonl")
    attack = "attack", "--recipe", "textfooler", "--retrieval", "frozen"
    return _warmed("-m", "icl_cli", *attack, "--model", model, "--dtype", dtype, path)


def _warmed(*arguments):
    run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
    run()
    return lambda: run() and Done(1, [])
