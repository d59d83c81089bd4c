"""Typos, after Charmer (Abad Rocamora et al. 2024): the worst of many single changes inside a word."""

from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.constraints import entailment, name_embedder
from icltools.attacks.searches import Site
from icltools.attacks.searches.adapting import Adapting
from icltools.attacks.searches.climbing import Climbing
from icltools.attacks.searches.labels_alone import LabelsAlone
from icltools.attacks.searches.steering import Steering
from icltools.attacks.transformations.typos import families_in, may_misspell
from icltools.attacks.trial import Trial, best_of
from icltools.attacks.words import (
    LanguageOptions,
    WordOptions,
    editable_fields,
    effort_for,
    languages,
    word_cap,
    words_of,
)
from icltools.core.containers import among
from icltools.core.declared import Option
from icltools.core.scheduler import Steps
from icltools.core.traits import declares


class TyposOptions(WordOptions, LanguageOptions):
    similarity: Annotated[
        bool | None, Option("Give each edited record its `similarity`, which loads a model. Default: yes.")
    ] = None
    adapt = True


@declares(threat="query")
def recipe(options: TyposOptions) -> Attack:
    """A few words of the query are misspelled, in ways that get past the system's filters."""
    if options.similarity is not False:
        name_embedder(options)
    fields, cap, language_of = editable_fields(options), word_cap(options), languages(options)
    checks = [entailment(options)] if options.keep_meaning else []
    adapts, persists = options.adapt, bool(options.effort)

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        example, language = attempt.clean, language_of(attempt.clean)

        def is_minor(site: Site) -> bool:
            return language.is_stop_word(site.old)

        words = words_of(example, None, fields(example))
        sites = [word for word in words if may_misspell(example, word, language) and cap(example, (word,))]
        families = families_in(language) if adapts else among(families_in(language), ["inner"])
        guided = Climbing(lambda example: sites, families["inner"], cap, (), checks, is_minor)
        blind = LabelsAlone(sites, families, cap, effort_for(options, sites), checks, is_minor)
        adapting = Adapting(guided, blind, persists)
        best = yield from Steering(sites, adapting.half_plain(families), cap, checks)(attempt, clean)
        if best.met or attempt.out_of_budget:
            return best
        return best_of(best, (yield from adapting(attempt, clean)))

    return Attack(search, can_screen=True, takes_surrogate=True)
