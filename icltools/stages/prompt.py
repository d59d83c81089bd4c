"""`prompt`: chooses the template, and shows what it gives."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from icltools.declared import Option, command
from icltools.errors import located
from icltools.records.jsonl import Record, place_of
from icltools.records.setup import last_stage, with_stage, without_predictions
from icltools.records.sources import Records
from icltools.records.stop import unbroken
from icltools.stages.job import with_id
from icltools.tasks.catalog import task_of
from icltools.tasks.example import Example


@command()
def prompt(
    records: Records,
    *,
    templates: Annotated[
        Sequence[str], Option("Repeatable; held-out stands for all of those.", flag="--template")
    ] = (),
) -> Iterator[Record]:
    """Each record once for each template. `held-out` stands for held-out-1, held-out-2 and so on."""
    for record in unbroken(records):
        with located(place_of(record)):
            task = task_of(record)
            names = templates or [last_stage(record, "prompt").get("template", "default")]
            chosen = [each.name for n in names for each in task.family_of_templates(n) or [task.template(n)]]
            fresh = without_predictions(with_id(record))
            for name in dict.fromkeys(chosen):
                staged = with_stage(fresh, {"stage": "prompt", "template": name})
                yield staged if "error" in record else {**staged, "prompt": Example.of(staged).prompt.text}
