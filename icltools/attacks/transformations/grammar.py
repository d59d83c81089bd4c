"""Part of speech and inflection, from lemminflect's dictionary. It sees one word at a time."""

from dataclasses import dataclass
from functools import lru_cache

import lemminflect

from icltools.attacks.words import Word
from icltools.records.text import WORD

LOOK_BACK = 200
"""The characters in which the word before is looked for."""
BEFORE_NO_VERB = {"a", "an", "the", "his", "its", "their", "my", "our", "your", "of", "very", "too", "most"}
BEFORE_VERB = {
    "i",
    "we",
    "they",
    "he",
    "she",
    "will",
    "would",
    "can",
    "could",
    "should",
    "may",
    "might",
    "must",
}


@dataclass(frozen=True)
class Reading:
    lemma: str
    part: str
    """NOUN, VERB, ADJ or ADV."""
    tag: str
    """The inflection, as a Penn Treebank tag."""


@lru_cache(maxsize=2**16)
def readings(word: str) -> tuple[Reading, ...]:
    return tuple(
        Reading(lemma, part, tag)
        for part, lemmas in lemminflect.getAllLemmas(word).items()
        for lemma in lemmas
        for tag, forms in lemminflect.getAllInflections(lemma, part).items()
        if word in forms and not (tag == "NNS" and word == lemma)  # most nouns are listed as their own plural
    )


def readings_in_place(word: Word) -> tuple[Reading, ...]:
    """The readings that the word before allows."""
    every = readings(word.text.lower())
    earlier = word.sentence[max(word.start - LOOK_BACK, 0) : word.start]
    before = [found.lower() for found in WORD.findall(earlier)[-1:]]
    if BEFORE_NO_VERB.intersection(before):
        return tuple(each for each in every if each.part != "VERB") or every
    if BEFORE_VERB.intersection(before):
        return tuple(each for each in every if each.part in ("VERB", "ADV")) or every
    return every


def inflect(lemma: str, like: Reading) -> str | None:
    if like.tag in ("JJ", "RB"):
        return lemma
    return next(iter(lemminflect.getAllInflections(lemma, like.part).get(like.tag, ())), None)


def same_part_of_speech(word: Word, other: str, *, inflected: bool = True) -> bool:
    """Words that the dictionary lacks match only each other. `inflected` compares Penn's finer tags."""
    ours, theirs = (
        {each.tag if inflected else each.part for each in found}
        for found in (readings_in_place(word), readings(other.lower()))
    )
    return bool(ours & theirs) or not (ours or theirs)
