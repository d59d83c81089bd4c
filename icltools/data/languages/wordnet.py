"""WordNet 3.0, in the tables of `scripts/derive_wordnet.py`, and lemminflect's inflections."""

import gzip
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import lemminflect
import orjson

from icltools.data.languages.english_words import DATA, STOP_WORDS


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


TABLE, WIDE_TABLE = DATA / "wordnet.json.gz", DATA / "wordnet_wide.json.gz"


@cache
def tables(path: Path = TABLE) -> dict[str, Any]:
    return orjson.loads(gzip.decompress(path.read_bytes()))


@cache
def _words() -> frozenset[str]:
    return frozenset(tables(WIDE_TABLE)["words"]) | STOP_WORDS


def in_dictionary(word: str) -> bool:
    """Whether WordNet or lemminflect knows the word."""
    return word.lower() in _words() or bool(readings(word.lower()))


def opposed(first: str, second: str) -> bool:
    """Whether two words are antonyms, or belong to the two sides of an adjective's cluster."""
    sides = tables()["sides"]
    ours, theirs = (
        {
            side
            for lemma in {word, *(reading.lemma for reading in readings(word))}
            for side in sides.get(lemma, ())
        }
        for word in (first.lower(), second.lower())
    )
    return any(-side in theirs for side in ours)


def related(first: str, second: str) -> bool:
    """Whether two words share a sense, or have senses that are one link apart."""
    senses, links = tables()["senses"], tables()["links"]
    ours, theirs = (
        {
            sense
            for lemma in {word, *(reading.lemma for reading in readings(word))}
            for sense in senses.get(lemma, ())
        }
        for word in (first.lower(), second.lower())
    )
    return any(sense in theirs or theirs.intersection(links[sense]) for sense in ours)
