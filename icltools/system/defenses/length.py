"""A limit on the size of a query, which every guard has in front of its other defences."""

from typing import Annotated

from icltools.core.declared import Option
from icltools.core.options import Options
from icltools.core.traits import declares
from icltools.system.defenses import Defense
from icltools.system.defenses.mending import mending

MAX_CHARACTERS = 10_000


class LengthOptions(Options):
    max_characters: Annotated[int, Option("Refuse a longer text.", ge=1)] = MAX_CHARACTERS


@declares(threat="injection", acts_on="input")
def defense(options: LengthOptions) -> Defense:
    """Refuses a query that has a text of over --max-characters."""
    return mending(
        lambda example, text: text if len(text) <= options.max_characters else None, reject=False, demos=False
    )
