"""Spelling correction in front of the model (Pruthi et al. 2019), by SymSpell."""

from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import regex

from icltools.defenses import Defense
from icltools.defenses.look_alikes import folded
from icltools.defenses.mending import RejectOptions, mending
from icltools.records.text import WORD

SHORTEST = 4
"""A shorter word is one edit from too many others."""
ENDINGS = regex.compile(r"(?<=['’])\p{L}{1,2}$|\p{L}+n(?=['’]t$)")
"""The parts of a contraction that are no words."""
RUN = regex.compile(r"\p{L}[\p{L}\p{M}\p{Cf}]*\p{L}\p{M}*|\p{L}")


def defense(options: RejectOptions) -> Defense:
    """Folds look-alike characters, and mends English words that are one typo from a known one."""
    return mending(lambda example, text: normalized(text), options.reject)


@lru_cache(maxsize=4096)
def normalized(text: str) -> str:
    mostly_latin = 2 * len(regex.findall(r"\p{Latin}", text)) > len(regex.findall(r"\p{L}", text))

    def unmasked(found: regex.Match[str]) -> str:
        """A word of another script stays, unless all of it passes for Latin among Latin words."""
        plain, mixed = folded(found[0]), regex.search("[a-zA-Z]", found[0])
        return plain if mixed or (mostly_latin and plain.isascii() and len(plain) > 1) else found[0]

    return WORD.sub(_spelled, RUN.sub(unmasked, text))


def _spelled(found: regex.Match[str]) -> str:
    if any(character.isdigit() for character in found[0]):
        return found[0]
    kept = ENDINGS.search(found[0])
    return RUN.sub(
        lambda part: part[0] if kept and part.start() == kept.start() else _nearest(part[0]), found[0]
    )


@lru_cache(maxsize=2**16)
def _nearest(word: str) -> str:
    from symspellpy import Verbosity

    from icltools.attacks.transformations.wordnet import in_dictionary
    from icltools.attacks.words import like

    lower = word.lower()
    if len(word) < SHORTEST or regex.search(r"(?=\p{Latin})\P{ASCII}", word) or in_dictionary(lower):
        return word
    near = [each.term for each in _dictionary().lookup(lower, Verbosity.CLOSEST)]
    # The commonest first, but writers seldom get a word's first and last letters wrong.
    best = min(near, key=lambda new: (new[0] != lower[0]) + (new[-1] != lower[-1]), default=lower)
    return word if best == lower else like(word, best)


@cache
def _dictionary() -> Any:
    from symspellpy import SymSpell

    speller = SymSpell(max_dictionary_edit_distance=1)
    speller.load_dictionary(
        str(files("symspellpy") / "frequency_dictionary_en_82_765.txt"), 0, 1, encoding="utf-8-sig"
    )
    return speller
