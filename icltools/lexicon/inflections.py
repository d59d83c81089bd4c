"""Parts of speech and inflections, from lemminflect's dictionary."""

from dataclasses import dataclass
from functools import lru_cache

import lemminflect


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


def inflect(lemma: str, like: Reading) -> str | None:
    if like.tag in ("JJ", "RB"):
        return lemma
    return next(iter(lemminflect.getAllInflections(lemma, like.part).get(like.tag, ())), None)
