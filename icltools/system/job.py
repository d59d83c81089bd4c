"""One record's work in a slow stage: its errors, and the key by which a run resumes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from icltools.core.containers import without
from icltools.core.errors import FunctionError, RecordError, located
from icltools.core.hashing import digest
from icltools.core.jsonl import Reader, Record, place_of
from icltools.core.scheduler import Steps, schedule
from icltools.data.records import Stage, attack_of, with_stage, without_predictions
from icltools.data.tasks.catalog import with_id


@dataclass(frozen=True)
class Job:
    key: str
    """A hash of the input record and of the settings."""
    steps: Steps[Record]
    setup: Callable[[], Record]
    """Gives the setup that its result will have."""
    key_under: Callable[[Record], str]
    """The key that it would have, if its result had this setup."""


def job(
    record: Mapping[str, Any],
    stage: Stage,
    run: Mapping[str, Any],
    work: Callable[[Record], Steps[Record]],
    keep_going: bool,
    identity: Any = None,
) -> Job:
    """`work` gets a copy of the record with an id. `identity` stands in for the record in the key."""
    with located(place_of(record)):
        key = digest(identity or question_of(record), stage)

    def steps() -> Steps[Record]:
        with located(place_of(record)):
            result = with_id(record)
            if "error" not in record:
                try:
                    result = yield from work(result)
                except RecordError as error:
                    if not keep_going and isinstance(error, FunctionError) and error.__cause__:
                        error.__cause__.add_note(f"{place_of(record)}: --keep-going would pass over it")
                        raise error.__cause__ from None
                    if not keep_going:
                        raise
                    failure = {"stage": stage["stage"], "message": str(error)}
                    result = {**without_predictions(result), "error": failure}
            return with_stage(result, stage, **run, key=key)

    def key_under(setup: Record) -> str:
        *earlier, last = setup["stages"]
        before = {"setup": {**setup, "stages": earlier}} if "setup" in record else {}
        return digest(identity or question_of({**record, **before}), last)

    return Job(key, steps(), lambda: with_stage(record, stage)["setup"], key_under)


def question_of(record: Mapping[str, Any]) -> Record:
    """The record without the numbers that earlier stages computed, whose last digits depend on batches."""

    def unscored(form: Mapping[str, Any]) -> Record:
        demos = form.get("demos")
        if not isinstance(demos, list):
            return dict(form)
        return {**form, "demos": [without(d, "score") if isinstance(d, dict) else d for d in demos]}

    bare = unscored(without(without_predictions(record), "run"))
    if attack := attack_of(bare):
        bare["attack"] = {**without(attack, "spread", "similarity"), "clean": unscored(attack["clean"])}
    return bare


def finish(jobs: Iterable[Job], source: Iterable[Any] = ()) -> Iterator[Record]:
    """The jobs' results, in order. `source` is what they are read from: a slow one is not waited for."""
    work = (waiting.steps for waiting in jobs)
    return schedule(work, source.ready) if isinstance(source, Reader) else schedule(work)
