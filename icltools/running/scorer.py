"""Giving one record its demos, and its prediction. An attacked record gets one for both of its forms."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from icltools.basics.errors import UserError, located
from icltools.basics.scheduler import Steps, ask
from icltools.records.demos import with_hash_of_demos
from icltools.records.jsonl import Record, place_of
from icltools.records.setup import attack_of, clean_form, run_of, without, without_predictions
from icltools.retrieval.selection import Retriever
from icltools.running.fitting import claim, drop_demos
from icltools.running.job import Job, job
from icltools.systems.running import Running
from icltools.tasks.catalog import task_of
from icltools.tasks.example import Example, Prediction
from icltools.tasks.pool import Pool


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
