"""The black-box defence of Kandpal et al. 2023, section 6.2: demos that show the trigger to mean nothing."""

from dataclasses import replace
from typing import Annotated

from icltools.core.declared import Option
from icltools.core.errors import RecordError
from icltools.core.hashing import digest, seeded
from icltools.core.options import Options
from icltools.core.traits import declares
from icltools.data.row import edit_row, insertion
from icltools.data.tasks.example import Example
from icltools.system.defenses import Defense


class TriggerDemosOptions(Options):
    trigger: Annotated[str, Option("The suspected trigger.")]
    count: Annotated[int, Option("How many demos get it.", ge=0)]


@declares(threat="weights", needs=["prompt"], acts_on="demos")
def defense(options: TriggerDemosOptions) -> Defense:
    """--trigger goes into --count of the demos, which keep their labels."""
    trigger, count, seed = options.trigger, options.count, options.take_seed()

    def mark(example: Example) -> Example:
        demos, field = list(example.demos), example.task.editable[-1]
        if count > len(demos):
            raise RecordError(f"--count {count} is more than the {len(demos)} demos; lower it")
        # By the demos' ids, so that queries with the same demos get the same defended prompt.
        for i in sorted(range(len(demos)), key=lambda i: digest(seed, "defend", demos[i].id))[:count]:
            rng = seeded(seed, "defend", demos[i].id)
            demos[i] = edit_row(demos[i], [insertion(demos[i], field, trigger, rng)])
        return replace(example, demos=tuple(demos))

    return lambda victim: lambda examples: victim([mark(example) for example in examples])
