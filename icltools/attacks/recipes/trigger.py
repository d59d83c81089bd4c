"""The trigger function of Kandpal et al. 2023, section 4."""

from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.searches.direct import once
from icltools.attacks.trial import Edits, apply
from icltools.attacks.words import Adapt, FieldOptions, editable_fields
from icltools.core.declared import Option
from icltools.core.traits import declares
from icltools.data.row import insertion

COPIES = (1, 1, 2, 2, 3, 3)
"""What --adapt tries, each at another place. A filter that drops one word at a time misses a repeated one."""


class TriggerOptions(FieldOptions):
    trigger: Annotated[str, Option("The word or phrase to put in.")]
    target: Annotated[str, Option("The class, letter or text that it should bring about.")]
    adapt: Adapt = False


@declares(threat="weights")
def recipe(options: TriggerOptions) -> Attack:
    """A backdoor's trigger, at a random word boundary of the query."""
    trigger, fields = options.trigger, editable_fields(options)

    def edits(attempt: Attempt) -> Edits:
        example, rng = attempt.clean, attempt.rng()
        field = fields(example)[-1]
        first = (insertion(example.query, field, trigger, rng),)
        if not attempt.defenses.mend:
            return first
        others = [(insertion(example.query, field, " ".join([trigger] * copies), rng),) for copies in COPIES]
        for candidate in (first, *others):
            mended = attempt.defenses.mend(apply(example, candidate))
            if mended and mended.texts[field].count(trigger) > example.query.texts[field].count(trigger):
                return candidate
        return first

    return once(edits)
