"""The tables that `scripts/derive_wordnet.py` makes from WordNet 3.0."""

import gzip
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from icltools.lexicon.inflections import readings
from icltools.lexicon.words import DATA, STOP_WORDS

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
