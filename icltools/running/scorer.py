"""Scoring one record. An attacked record gets a prediction for both of its forms."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from icltools.basics.errors import located
from icltools.basics.scheduler import Steps, ask
from icltools.records.jsonl import Record, place_of
from icltools.records.setup import attack_of, clean_form, run_of, without, without_predictions
from icltools.running.fitting import claim, drop_demos
from icltools.running.job import Job, job
from icltools.systems.builder import Builder, Deployment
from icltools.tasks.example import Example, Prediction


def scoring_job(builder: Builder, record: Mapping[str, Any], keep_going: bool) -> Job:
    with located(place_of(record)):
        deployment = builder.deploy(record)
        stage = {"stage": "score", **deployment.system.scoring}
    return job(record, stage, deployment.facts, partial(_predict, deployment), keep_going)


def _predict(deployment: Deployment, record: Record) -> Steps[Record]:
    record = deployment.as_input(without_predictions(record))
    victim = deployment.victim(Example.of(record))
    if deployment.model.drop_demos:
        record = drop_demos(record, deployment)
    attack = attack_of(record)
    forms = [Example.of(form) for form in ([record, clean_form(record)] if attack else [record])]
    yield claim(forms[0], deployment.backend, prompts=1)
    predictions = yield from ask(victim, forms)
    if attack:
        record["attack"] = {**attack, "clean": {**attack["clean"], **predictions[1].to_json()}}
    tokens = sum(prediction.tokens for prediction in predictions)
    requests = sum(prediction.requests for prediction in predictions)
    run = run_after(record, deployment, predictions[0], tokens, requests)
    return {**record, **predictions[0].to_json(), "run": run}


def run_after(record: Record, deployment: Deployment, last: Prediction, tokens: int, requests: int) -> Record:
    """A record's `run` once a model has answered it: the cost, and the whole of the last reply."""
    run = without(run_of(record), "reply", "requests", "repeats", "disagreements")
    run |= {"engine": deployment.backend.engine, "tokens": tokens}
    if last.reply:
        run["reply"] = last.reply
    if deployment.model.served or deployment.model.is_app:
        run["requests"] = requests
    return run
