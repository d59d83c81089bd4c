"""The attacks on the query that keep its meaning, as one ensemble that needs no tuning."""

from pathlib import Path
from typing import Annotated

from icltools.attacks.attempt import Attack
from icltools.attacks.searches.ensemble import Ensemble, member
from icltools.attacks.words import WordOptions
from icltools.core.declared import Option
from icltools.core.traits import declares


class AutoOptions(WordOptions):
    synonyms: Annotated[
        Path | None, Option("Word vectors as text, or a .json table. Default: WordNet.", file=True)
    ] = None
    adapt = True


@declares(threat="query")
def recipe(options: AutoOptions) -> Attack:
    """Typos, then synonyms, then words from context, until one succeeds. Start with this one."""
    members = {
        "typos": member(options, "typos"),  # first, since its search needs no other model
        "textfooler": member(options, "textfooler", keep_meaning=True, candidates=8),
        "contextual": member(options, "contextual", keep_meaning=True, candidates=8),
    }
    return Attack(Ensemble(members), can_screen=True, takes_surrogate=True, is_ensemble=True)
