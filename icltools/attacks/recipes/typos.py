"""Typos, after Charmer (Abad Rocamora et al. 2024): the worst of many single changes inside a word."""

from typing import Annotated

from icltools.attacks.attempt import Attack
from icltools.attacks.constraints import name_embedder
from icltools.attacks.meaning import may_misspell
from icltools.attacks.transformations.typos import FAMILIES, misspellings
from icltools.attacks.words import WordOptions, word_attack
from icltools.core.declared import Option
from icltools.core.traits import declares


class TyposOptions(WordOptions):
    similarity: Annotated[
        bool | None, Option("Give each edited record its `similarity`, which loads a model. Default: yes.")
    ] = None
    adapt = True


@declares(threat="query")
def recipe(options: TyposOptions) -> Attack:
    """A few words of the query are misspelled, in ways that get past the system's filters."""
    if options.similarity is not False:
        name_embedder(options)
    return word_attack(options, misspellings, editable=may_misspell, families=FAMILIES)
