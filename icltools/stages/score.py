"""`score`: adds predictions. An attacked record gets them for both of its forms."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from icltools.declared import command
from icltools.errors import located
from icltools.records.jsonl import Record, place_of
from icltools.records.setup import attack_of, clean_form, run_of, without, without_predictions
from icltools.records.sources import Records
from icltools.records.stop import unbroken
from icltools.scheduler import Steps, ask
from icltools.stages.arguments import KeepGoing, Out
from icltools.stages.fitting import claim, drop_demos
from icltools.stages.job import Job, job, with_requests
from icltools.stages.judges import MODEL_OPTIONS, Judges, Plugins
from icltools.stages.recheck import Recheck
from icltools.stages.resume import deliver
from icltools.stages.workspace import Workspace
from icltools.tasks.example import Example


@command(Model=MODEL_OPTIONS)
def score(
    records: Records,
    *,
    out: Out = None,
    keep_going: KeepGoing = False,
    plugin: Plugins = None,
    workspace: Workspace | None = None,
    **more: Any,
) -> Iterator[Record]:
    """The records with `pred` and `probs`. With `out` all is done at once, and that file is read back."""
    judges = Judges(more, workspace, plugin, out)

    def jobs() -> Iterator[Job]:
        for record in unbroken(records):
            with located(place_of(record)):
                judge = judges.of(record)
            stage = {"stage": "score", **judge.stage}
            yield job(record, stage, judge.source.run, partial(_predict, judges), keep_going)

    with judges.keeping_replies():
        return deliver(jobs(), records, out, workspace or judges.workspace, "scoring", Recheck(judges))


def _predict(judges: Judges, record: Record) -> Steps[Record]:
    record, judge = without_predictions(record), judges.of(record)
    victim, model = judges.victim(record, Example.of(record))
    if judge.stage.get("drop_demos"):
        record = drop_demos(record, model, judges)
    attack = attack_of(record)
    forms = [Example.of(form) for form in ([record, clean_form(record)] if attack else [record])]
    yield claim(forms[0], model, prompts=1)
    predictions = yield from ask(victim, forms)
    if attack:
        record["attack"] = {**attack, "clean": {**attack["clean"], **predictions[1].to_json()}}
    run = {**run_of(record), "engine": model.engine, "tokens": sum(each.tokens for each in predictions)}
    run = without(run, "reply") | ({"reply": predictions[0].reply} if predictions[0].reply else {})
    requests = sum(prediction.requests for prediction in predictions) + judges.take_unbilled()
    run = with_requests(run, requests, judge.stage)
    return {**record, **predictions[0].to_json(), "run": run}
