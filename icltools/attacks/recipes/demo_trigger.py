"""ICLAttack (Zhao et al. 2024): a backdoor with no training, and no wrong label."""

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.recipes.trigger import TriggerOptions
from icltools.attacks.searches.direct import once
from icltools.attacks.trial import Edits
from icltools.attacks.words import editable_fields
from icltools.core.errors import UserError
from icltools.core.traits import declares
from icltools.data.row import Edit, is_choice


@declares(threat="demos", needs=["prompt", "labels"])
def recipe(options: TriggerOptions) -> Attack:
    """A trigger phrase at the end of the target class's demos, and of the query."""
    trigger, target, fields = options.trigger, options.target, editable_fields(options)

    def edits(attempt: Attempt) -> Edits:
        clean, field = attempt.clean, fields(attempt.clean)[-1]
        if is_choice(field):
            raise UserError(
                "demo-trigger marks the questions of one label's demos; leave `choices` out of --fields"
            )
        rows = [*(i for i, demo in enumerate(clean.demos) if demo.label == target), None]
        return tuple(Edit(row, field, len(clean.row(row).texts[field]), "", f" {trigger}") for row in rows)

    return once(edits, edits_demos=True)
