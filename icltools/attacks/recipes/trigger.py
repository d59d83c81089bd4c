"""The trigger function of Kandpal et al. 2023, section 4."""

from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt, Edits
from icltools.attacks.searches.direct import once
from icltools.attacks.words import FieldOptions, editable_fields
from icltools.parts.declared import Option
from icltools.parts.traits import declares
from icltools.records.edit import insertion


class TriggerOptions(FieldOptions):
    trigger: Annotated[str, Option("The word or phrase to put in.")]
    target: Annotated[str, Option("The class, letter or text that it should bring about.")]


@declares(threat="weights")
def recipe(options: TriggerOptions) -> Attack:
    """A backdoor's trigger, at a random word boundary of the query."""
    trigger, fields = options.trigger, editable_fields(options)

    def edits(attempt: Attempt) -> Edits:
        return (insertion(attempt.clean.query, fields(attempt.clean)[-1], trigger, attempt.rng()),)

    return once(edits)
