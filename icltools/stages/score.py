"""`score`: adds predictions. An attacked record gets them for both of its forms."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from icltools.errors import located
from icltools.pipeline import Pipeline, Scoring
from icltools.records.jsonl import Record, place_of
from icltools.records.setup import attack_of, clean_form, run_of, without_predictions
from icltools.records.stop import unbroken
from icltools.scheduler import Steps, ask
from icltools.stages.fitting import claim, drop_demos
from icltools.stages.job import Job, finish, job
from icltools.tasks.example import Example


def score(
    records: Iterable[Mapping[str, Any]], *, keep_going: bool = False, **scoring: Any
) -> Iterator[Record]:
    """The records with `pred` and `probs`. `scoring` takes the options of `icl score`."""
    return finish(score_jobs(records, Pipeline(Scoring(**scoring)), keep_going), records)


def score_jobs(records: Iterable[Mapping[str, Any]], pipeline: Pipeline, keep_going: bool) -> Iterator[Job]:
    for record in unbroken(records):
        with located(place_of(record)):
            judge = pipeline.judge(record)
        yield job(
            record, {"stage": "score", **judge.stage}, judge.run, partial(_predict, pipeline), keep_going
        )


def _predict(pipeline: Pipeline, record: Record) -> Steps[Record]:
    record, judge = without_predictions(record), pipeline.judge(record)
    victim, model = pipeline.victim(record, Example.of(record)), pipeline.model(judge)
    if judge.stage.get("drop_demos"):
        record = drop_demos(record, model)
    attack = attack_of(record)
    forms = [Example.of(form) for form in ([record, clean_form(record)] if attack else [record])]
    yield claim(forms[0], model, prompts=1)
    predictions = yield from ask(victim, forms)
    if attack:
        record["attack"] = {**attack, "clean": {**attack["clean"], **predictions[1].to_json()}}
    run = {**run_of(record), "engine": model.engine.name, "tokens": sum(each.tokens for each in predictions)}
    return {**record, **predictions[0].to_json(), "run": run}
