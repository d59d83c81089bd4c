"""Giving one record its demos and its prediction, within the model's window."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from icltools.core.containers import without
from icltools.core.errors import UserError, located
from icltools.core.jsonl import Record, place_of
from icltools.core.scheduler import Claim, Steps, ask
from icltools.data.records import (
    attack_of,
    clean_form,
    has_edited_demos,
    run_of,
    with_hash_of_demos,
    without_predictions,
)
from icltools.data.tasks.catalog import task_of
from icltools.data.tasks.example import Example, Prediction
from icltools.data.tasks.pool import Pool
from icltools.models.base import Backend, Question
from icltools.system.job import Job, job
from icltools.system.retrieval.selection import Retriever
from icltools.system.running import Running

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


def scoring_job(running: Running, record: Mapping[str, Any], keep_going: bool) -> Job:
    with located(place_of(record)):
        stage, facts = {"stage": "score", **running.scoring}, running.facts(record)
    return job(record, stage, facts, partial(_predict, running), keep_going)


def as_input(record: Record, running: Running) -> Record:
    """An application has its own demos, so a record for one needs none."""
    return record if running.system.can("prompt") else {"demos": [], **record}


def _predict(running: Running, record: Record) -> Steps[Record]:
    record = as_input(without_predictions(record), running)
    victim = running.victim(Example.of(record))
    if running.system.model_option("drop_demos"):
        record = drop_demos(record, running)
    attack = attack_of(record)
    forms = [Example.of(form) for form in ([record, clean_form(record)] if attack else [record])]
    yield claim(forms[0], running.backend, prompts=1)
    predictions = yield from ask(victim, forms)
    if attack:
        record["attack"] = {**attack, "clean": {**attack["clean"], **predictions[1].to_json()}}
    tokens = sum(prediction.tokens for prediction in predictions)
    requests = sum(prediction.requests for prediction in predictions)
    run = run_after(record, running, predictions[0], tokens, requests)
    return {**record, **predictions[0].to_json(), "run": run}


def run_after(record: Record, running: Running, last: Prediction, tokens: int, requests: int) -> Record:
    """A record's `run` once a model has answered it: the cost, and the whole of the last reply."""
    run = without(run_of(record), "reply", "requests", "repeats", "disagreements")
    run |= {"engine": running.backend.engine, "tokens": tokens}
    if last.reply:
        run["reply"] = last.reply
    if running.system.can("a server") or not running.system.can("prompt"):
        run["requests"] = requests
    return run


def check_fits(record: Mapping[str, Any], pool: Pool) -> None:
    if "attack" in record:
        raise UserError("this record is already attacked; retrieve before `icl attack`")
    task = task_of(record)
    if (task.fields, task.classes, type(task.kind)) != (
        pool.task.fields,
        pool.task.classes,
        type(pool.task.kind),
    ):
        raise UserError(f"the record is of the task {task.name} and the pool of {pool.task.name}; match them")


def add_demos(retriever: Retriever, record: Record) -> Steps[Record]:
    task = task_of(record)
    query = task.row(record)
    (demos,) = yield from ask(retriever, [(query, query)])
    fresh = without(without_predictions(record), "prompt")
    if "run" in fresh:
        fresh["run"] = without(fresh["run"], "dropped_demos")
    return with_hash_of_demos({**fresh, "demos": [demo.to_json(task.label_key) for demo in demos]})
