"""The tables that `scripts/derive_wordnet.py` makes from WordNet 3.0."""

import gzip
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from icltools.attacks.transformations.grammar import inflect, readings, readings_in_place
from icltools.attacks.words import DATA, STOP_WORDS, Word

TABLE, WIDE_TABLE = DATA / "wordnet.json.gz", DATA / "wordnet_wide.json.gz"


@cache
def _tables(path: Path = TABLE) -> dict[str, Any]:
    return orjson.loads(gzip.decompress(path.read_bytes()))


@cache
def _words() -> frozenset[str]:
    return frozenset(_tables(WIDE_TABLE)["words"]) | STOP_WORDS


def in_dictionary(word: str) -> bool:
    """WordNet's, or lemminflect's with its inflections."""
    return word.lower() in _words() or bool(readings(word.lower()))


def synonyms(word: Word, path: Path = TABLE) -> list[str]:
    """For the word's commonest part of speech here, in the word's own inflection."""
    table, text = _tables(path)["synonyms"], word.text.lower()
    if text.endswith("ing") and table["ADJ"].get(text, (0, []))[1]:  # "boring" is seldom the verb
        return table["ADJ"][text][1]
    if not (known := [each for each in readings_in_place(word) if each.lemma in table.get(each.part, ())]):
        return []
    reading = max(known, key=lambda each: table[each.part][each.lemma][0])
    return [form for lemma in table[reading.part][reading.lemma][1] if (form := inflect(lemma, reading))]


def opposed(first: str, second: str) -> bool:
    """Whether two words are antonyms, or belong to the two sides of an adjective's cluster."""
    sides = _tables()["sides"]
    ours, theirs = (
        {side for lemma in {word, *(each.lemma for each in readings(word))} for side in sides.get(lemma, ())}
        for word in (first.lower(), second.lower())
    )
    return any(-side in theirs for side in ours)


def related(first: str, second: str) -> bool:
    """Whether two words share a sense, or have senses that are one link apart."""
    senses, links = _tables()["senses"], _tables()["links"]
    ours, theirs = (
        {
            sense
            for lemma in {word, *(each.lemma for each in readings(word))}
            for sense in senses.get(lemma, ())
        }
        for word in (first.lower(), second.lower())
    )
    return any(sense in theirs or theirs.intersection(links[sense]) for sense in ours)
