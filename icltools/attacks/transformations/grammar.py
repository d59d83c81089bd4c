"""Part of speech and inflection, from lemminflect's dictionary. It sees one word at a time."""

from icltools.attacks.words import Word
from icltools.lexicon.inflections import Reading, readings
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


def readings_in_place(word: Word) -> tuple[Reading, ...]:
    """The readings that the word before allows."""
    every = readings(word.text.lower())
    earlier = word.sentence[max(word.start - LOOK_BACK, 0) : word.start]
    before = [found.lower() for found in WORD.findall(earlier)[-1:]]
    if BEFORE_NO_VERB.intersection(before):
        return tuple(reading for reading in every if reading.part != "VERB") or every
    if BEFORE_VERB.intersection(before):
        return tuple(reading for reading in every if reading.part in ("VERB", "ADV")) or every
    return every


def same_part_of_speech(word: Word, other: str) -> bool:
    """Words that the dictionary lacks match only each other."""
    ours = {reading.part for reading in readings_in_place(word)}
    theirs = {reading.part for reading in readings(other.lower())}
    return bool(ours & theirs) or not (ours or theirs)
