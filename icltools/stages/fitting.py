"""Fits a record to the model's window and to the KV cache."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from icltools.backends.base import Backend, Question
from icltools.records.jsonl import Record
from icltools.records.setup import attack_of, clean_form, run_of, without
from icltools.scheduler import Claim
from icltools.stages.judges import Judges
from icltools.tasks.example import Example, Prediction

SPARE_SHARE = 1 / 16
"""Of the window, kept free for what an attack adds."""


def drop_demos(record: Record, model: Backend, judges: Judges) -> Record:
    """The record without as many of its first demos as keep the clean prompt from fitting."""
    model.require("tokens", "--drop-demos")
    example, prompts_for, count = Example.of(clean_form(record)), _prompts(record, judges), 0
    while model.window and count < len(example.demos):
        prompts = prompts_for(replace(example, demos=example.demos[count:]))
        if all(_length(each, model) <= model.window * (1 - SPARE_SHARE) for each in prompts):
            break
        count += 1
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
    return record


def claim(example: Example, model: Backend, prompts: int) -> Claim:
    """Room in the cache for this many prompts of the example's length."""
    return Claim(prompts * _length(example, model) / model.capacity if model.can("tokens") else 0)


def _prompts(record: Record, judges: Judges) -> Callable[[Example], list[Example]]:
    """What the record's defences would put to the model: a vote's groups are shorter than the whole."""
    seen: list[Example] = []

    def note(examples: Sequence[Example]) -> list[Prediction]:
        seen.extend(examples)
        return [Prediction(each.query.label, dict.fromkeys(each.candidates, 0.5)) for each in examples]

    def prompts(example: Example) -> list[Example]:
        seen.clear()
        victim([example])
        return list(seen)

    victim = judges.defended(record, note)
    return prompts


def _length(example: Example, model: Backend) -> int:
    return model.length(Question(example.prompt, tuple(example.candidates.values())))
