"""Typos, after Charmer (Abad Rocamora et al. 2024): the worst of many single changes inside a word."""

from typing import Annotated

from icltools.attacks.attempt import Attack
from icltools.attacks.constraints.similarity import name_embedder
from icltools.attacks.transformations.misspellings import may_misspell, misspellings
from icltools.attacks.words import WordOptions, word_attack
from icltools.parts.declared import Option
from icltools.parts.traits import declares


class TyposOptions(WordOptions):
    similarity: Annotated[
        bool | None, Option("Give each edited record its `similarity`, which loads a model. Default: yes.")
    ] = None


@declares(threat="query")
def recipe(options: TyposOptions) -> Attack:
    """One typo inside each of a few words of the query."""
    if options.similarity is not False:
        name_embedder(options)
    return word_attack(options, misspellings, editable=may_misspell, halving=True)
