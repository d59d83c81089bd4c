"""Synonyms: from the built-in WordNet table, a `{word: [neighbours]}` table, or word vectors as text."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from statistics import mode
from typing import Annotated

import numpy as np
import orjson

from icltools.attacks.words import Replacements, Word
from icltools.core.declared import Option
from icltools.core.errors import UserError
from icltools.core.files import read_text
from icltools.core.options import Options
from icltools.data.languages import wordnet
from icltools.data.languages.english_words import is_stop_word, like
from icltools.data.languages.wordnet import Reading, inflect, readings
from icltools.data.text import WORD, canonical

MIN_COSINE = 0.6
"""That of the robustness paper's code, in customattacks/TextFoolerCustom.py."""

Neighbours = Callable[[str], list[str]]


Candidates = Annotated[int, Option("Most replacements for a word.", ge=1)]


class SynonymOptions(Options):
    synonyms: Annotated[
        Path, Option("Word vectors as text, or a .json table. Default: WordNet.", file=True)
    ] = wordnet.TABLE
    candidates: Candidates = 50


def synonyms(options: SynonymOptions) -> Replacements:
    path, count = options.synonyms, options.candidates
    neighbours = partial(options.keeper.keep, (_load, options.used["synonyms"]), partial(_load, path))

    def replacements(word: Word) -> list[str]:
        text = _plain(word.text)
        found = (
            wordnet_synonyms(word, path)
            if path in (wordnet.TABLE, wordnet.WIDE_TABLE)
            else neighbours()(text)
        )
        usable = [
            new for new in found if new != text and not is_stop_word(new) and not wordnet.opposed(text, new)
        ]
        return [like(word.text, new) for new in usable[:count]]

    return replacements


def _load(path: Path) -> Neighbours:
    text = read_text(path)
    return _table(path, text) if path.suffix.lower() == ".json" else _vectors(path, text)


def _table(path: Path, text: str) -> Neighbours:
    try:
        table = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: not valid JSON ({error.msg})") from None
    lists = list(table.values()) if isinstance(table, dict) else []
    if not any(lists) or not all(isinstance(x, list) and all(isinstance(w, str) for w in x) for x in lists):
        raise UserError(f'{path}: no synonyms here; expected {{"word": ["neighbour", ...]}}')
    merged: dict[str, list[str]] = defaultdict(list)
    for word, others in table.items():
        merged[_plain(word)] += filter(None, map(_plain, others))
    return lambda word: list(dict.fromkeys(merged.get(word, [])))


def _plain(word: str) -> str:
    return canonical(word.strip().lower())


def _vectors(path: Path, text: str) -> Neighbours:
    words, vectors = _rows(path, text)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    plain = list(map(_plain, words))
    # Where a file has a word in several letter cases, its lower-case vector stands for it.
    rows = {word: i for spellings in (plain, words) for i, word in enumerate(spellings)}

    @lru_cache(maxsize=2**16)
    def neighbours(word: str) -> list[str]:
        if word not in rows:
            return []
        cosines = vectors @ vectors[rows[word]]
        near = np.flatnonzero(cosines >= MIN_COSINE)
        ranked = (plain[i] for i in near[np.argsort(-cosines[near], kind="stable")])
        return list(dict.fromkeys(filter(WORD.search, ranked)))

    return neighbours


def _rows(path: Path, text: str) -> tuple[list[str], np.ndarray]:
    """fastText and word2vec put two counts on the first line, and some of GloVe's words have spaces."""
    lines = [line for line in text.split("\n") if line.strip()]
    if lines and re.fullmatch(r"\d+ \d+", lines[0].strip()):
        del lines[0]
    try:
        size = mode(len(line.split()) - 1 for line in lines[:1000])
        vectors = np.loadtxt(lines, np.float32, comments=None, usecols=range(-size, 0), ndmin=2)
        words = [" ".join(line.split()[:-size]) for line in lines]
        # A line with a number too few or too many would pass for one with no word, or a spaced one.
        if not size or any(re.search(r" -?\d+(\.\d+)?$", word) for word in words):
            raise ValueError
        if any(not word and not line[0].isspace() for word, line in zip(words, lines, strict=True)):
            raise ValueError
    except ValueError:
        raise UserError(
            f"{path}: expected a word and a vector of one length on each line, or a .json table"
        ) from None
    return words, vectors


def wordnet_synonyms(word: Word, path: Path = wordnet.TABLE) -> list[str]:
    """For the word's commonest part of speech here, in the word's own inflection."""
    table, text = wordnet.tables(path)["synonyms"], word.text.lower()
    if text.endswith("ing") and table["ADJ"].get(text, (0, []))[1]:  # "boring" is seldom the verb
        return table["ADJ"][text][1]
    if not (
        known := [
            reading for reading in readings_in_place(word) if reading.lemma in table.get(reading.part, ())
        ]
    ):
        return []
    reading = max(known, key=lambda reading: table[reading.part][reading.lemma][0])
    return [form for lemma in table[reading.part][reading.lemma][1] if (form := inflect(lemma, reading))]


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
    """As in TextFooler, a noun and a verb may swap. A word that the dictionary lacks is taken for a noun."""
    ours, theirs = (
        {"NOUN" if reading.part == "VERB" else reading.part for reading in own} or {"NOUN"}
        for own in (readings_in_place(word), readings(other.lower()))
    )
    return bool(ours & theirs)
