"""Fits a record to the model's window and to the KV cache."""

from dataclasses import replace

from icltools.backends.base import Backend, Question
from icltools.basics.scheduler import Claim
from icltools.records.demos import has_edited_demos, with_hash_of_demos
from icltools.records.jsonl import Record
from icltools.records.setup import attack_of, clean_form, run_of, without
from icltools.systems.running import Running
from icltools.tasks.example import Example

SPARE_SHARE = 1 / 16
"""Of the window, kept free for what an attack adds."""


def drop_demos(record: Record, running: Running) -> Record:
    """Drop the record's first demos, one at a time, until its clean prompt fits the model's window."""
    model = running.backend
    model.require("tokens", "--drop-demos")
    example, count = Example.of(clean_form(record)), 0
    while model.window and count < len(example.demos):
        shortened = replace(example, demos=example.demos[count:])
        prompts = running.voters(shortened)
        if all(_length(prompt, model) <= model.window * (1 - SPARE_SHARE) for prompt in prompts):
            break
        count += 1
    is_as_retrieved = "demos" in run_of(record) and not has_edited_demos(record, len(example.task.classes))
    run = {**run_of(record), "dropped_demos": run_of(record).get("dropped_demos", 0) + count}
    record = {
        **(without(record, "prompt") if count else record),
        "demos": record["demos"][count:],
        "run": run,
    }
    if attack := attack_of(record):
        clean = {key: value[count:] if key == "demos" else value for key, value in attack["clean"].items()}
        edits = [
            edit if edit["demo"] is None else {**edit, "demo": edit["demo"] - count}
            for edit in attack["edits"]
            if edit["demo"] is None or edit["demo"] >= count
        ]
        record["attack"] = {**attack, "edits": edits, "clean": clean}
    return with_hash_of_demos(record) if is_as_retrieved else record


def claim(example: Example, model: Backend, prompts: int) -> Claim:
    """Room in the cache for this many prompts of the example's length."""
    return Claim(prompts * _length(example, model) / model.capacity if model.can("tokens") else 0)


def _length(example: Example, model: Backend) -> int:
    return model.length(Question(example.prompt, tuple(example.candidates.values())))
