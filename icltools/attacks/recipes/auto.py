"""The attacks on the query that keep its meaning, as one ensemble that needs no tuning."""

from pathlib import Path
from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.searches.ensemble import Ensemble, member
from icltools.attacks.trial import Trial
from icltools.attacks.words import LanguageOptions, WordOptions, languages
from icltools.core.containers import among
from icltools.core.declared import Option
from icltools.core.scheduler import Steps
from icltools.core.traits import declares
from icltools.data.languages.english import ENGLISH


class AutoOptions(WordOptions, LanguageOptions):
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
    language_of = languages(options)

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        is_english = language_of(attempt.clean) is ENGLISH  # the others know no other language
        return Ensemble(members if is_english else among(members, ["typos"]))(attempt, clean)

    return Attack(search, can_screen=True, takes_surrogate=True, is_ensemble=True)
