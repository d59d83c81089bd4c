"""Typos, after Charmer (Abad Rocamora et al. 2024): the worst of many single changes inside a word."""

from icltools.attacks.attempt import Attack
from icltools.attacks.constraints.similarity import name_embedder
from icltools.attacks.transformations.misspellings import may_misspell, misspellings
from icltools.attacks.words import WordOptions, word_attack
from icltools.parts.traits import declares


@declares(threat="query")
def recipe(options: WordOptions) -> Attack:
    """One typo inside each of a few words of the query."""
    name_embedder(options)
    return word_attack(options, misspellings, editable=may_misspell, halving=True)
