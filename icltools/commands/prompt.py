"""`prompt`: chooses the template, and shows what it gives."""

import os
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Annotated

from icltools.core.declared import Option, command
from icltools.core.errors import UserError, located
from icltools.core.jsonl import Record, Records, place_of, until_a_stop
from icltools.data.records import last_stage, with_stage, without_predictions
from icltools.data.tasks.catalog import task_of, with_id
from icltools.data.tasks.example import Example
from icltools.data.tasks.template import Prompt


@command()
def prompt(
    records: Records,
    *,
    templates: Annotated[
        Sequence[str], Option("Repeatable; held-out stands for all of those.", flag="--template")
    ] = (),
    chat: Annotated[bool, Option("Show the text that the model's chat template makes of it.")] = False,
    model: Annotated[str | Path | None, Option("With --chat: hub id or folder. Default: ICL_MODEL.")] = None,
    revision: Annotated[str | None, Option("With --chat: a hub model's branch, tag or commit.")] = None,
    system: Annotated[str | None, Option("With --chat: the system message.")] = None,
) -> Iterator[Record]:
    """Each record once for each template. `held-out` stands for held-out-1, held-out-2 and so on."""
    if not chat and (model or revision or system):
        raise UserError("--model, --revision and --system need --chat")
    shown = _as_chat(model or os.environ.get("ICL_MODEL"), revision, system) if chat else attrgetter("text")
    for record in until_a_stop(records):
        with located(place_of(record)):
            task = task_of(record)
            names = templates or [last_stage(record, "prompt").get("template", "default")]
            chosen = [
                template.name for n in names for template in task.family_of_templates(n) or [task.template(n)]
            ]
            fresh = without_predictions(with_id(record))
            for name in dict.fromkeys(chosen):
                staged = with_stage(fresh, {"stage": "prompt", "template": name})
                yield staged if "error" in record else {**staged, "prompt": shown(Example.of(staged).prompt)}


def _as_chat(model: str | Path | None, revision: str | None, system: str | None) -> Callable[[Prompt], str]:
    from icltools.models.local.chat import Chat
    from icltools.models.local.loading import Checkpoint, load_tokenizer

    if not model:
        raise UserError("--chat needs the model whose template it is; give --model, or set ICL_MODEL")
    template = Chat(load_tokenizer(Checkpoint(str(model), revision)), system)
    return lambda parts: "".join(template.render(parts).pieces)
