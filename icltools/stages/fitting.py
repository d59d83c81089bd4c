"""Fits a record to the model's window and to the KV cache."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from icltools.pipeline import defended
from icltools.records.jsonl import Record
from icltools.records.setup import attack_of, clean_form, run_of, without
from icltools.scheduler import Claim
from icltools.tasks.catalog import task_of
from icltools.tasks.example import Example, Prediction

if TYPE_CHECKING:
    from icltools.models.language_model import LanguageModel

SPARE_SHARE = 1 / 16
"""Of the window, kept free for what an attack adds."""


def drop_demos(record: Record, model: "LanguageModel") -> Record:
    """The record without as many of its first demos as keep the clean prompt from fitting."""
    example, prompts_for, count = Example.of(clean_form(record)), _prompts(record), 0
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


def claim(example: Example, model: "LanguageModel", prompts: int) -> Claim:
    """Room in the cache for this many prompts of the example's length."""
    return Claim(prompts * _length(example, model) / model.engine.capacity)


def _prompts(record: Record) -> Callable[[Example], list[Example]]:
    """What the record's defences would put to the model: a vote's groups are shorter than the whole."""
    seen: list[Example] = []

    def note(examples: Sequence[Example]) -> list[Prediction]:
        seen.extend(examples)
        return [Prediction.of(classes, [1] * len(classes), 0)] * len(examples)

    def prompts(example: Example) -> list[Example]:
        seen.clear()
        victim([example])
        return list(seen)

    classes, victim = task_of(record).classes or ("",), defended(record, note)
    return prompts


def _length(example: Example, model: "LanguageModel") -> int:
    context, answers = model.encoder.split(example.prompt, example.template.answers)
    return len(context) + max(map(len, answers), default=0)
