"""The trigger function of Kandpal et al. 2023, section 4."""

from icltools.attacks.attempt import Attack, Attempt, Edits
from icltools.attacks.search import once
from icltools.attacks.words import editable_fields
from icltools.options import Options
from icltools.records.edit import insertion


def recipe(options: Options) -> Attack:
    """A backdoor's trigger, at a random word boundary of the query."""
    trigger, fields = options.require("trigger"), editable_fields(options)
    options.require("target")

    def edits(attempt: Attempt) -> Edits:
        return (insertion(attempt.clean.query, fields(attempt.clean)[-1], trigger, attempt.rng()),)

    return once(edits)
