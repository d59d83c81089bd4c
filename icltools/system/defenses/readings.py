"""The words that a misspelled one may stand for."""

import unicodedata
from dataclasses import dataclass
from functools import lru_cache

import regex

from icltools.data.languages.english_words import LONGEST, like, one_typo_from, other_ends, word_counts
from icltools.data.text import WORD
from icltools.system.defenses.mending import folded
from icltools.system.defenses.normalize import BETWEEN_FLAGS, CONTRACTION

PART = regex.compile(r"[^'’_-]+")
TWO_WORDS = regex.compile(r"(?<![\p{L}'’])(\p{L}{1,30})[ -](?=(\p{L}{1,30})(?![\p{L}'’]))")
ENDINGS = {"s", "t", "d", "m", "re", "ve", "ll", "n", "isn", "aren", "wasn", "weren", "don", "doesn", "didn"}
ENDINGS |= {"hasn", "haven", "hadn", "couldn", "wouldn", "shouldn", "mustn", "ain", "ca", "wo"}
"""What stands on either side of an apostrophe."""
COMMON = 1_000_000
"""A word with this count in SymSpell's list is known, even if WordNet lacks it."""


@dataclass(frozen=True)
class Unknown:
    start: int
    end: int
    readings: tuple[str, ...]
    """The likeliest first. There may be none."""


@dataclass(frozen=True)
class Reader:
    own_words: frozenset[str] = frozenset()
    """They are known, and a typo is read as one of them before any other word."""

    def plain(self, text: str) -> str:
        """The text without look-alikes and invisible characters, and with its split words joined."""
        text, pieces, done = folded(text), list[str](), 0
        for pair in TWO_WORDS.finditer(text):
            has_just_been_joined = pieces and pair.start() == done
            if not has_just_been_joined and _is_split(pair[1].lower(), pair[2].lower()):
                pieces.append(text[done : pair.end(1)])
                done = pair.start(2)
        return "".join([*pieces, text[done:]])

    def unknown_words(self, plain: str) -> list[Unknown]:
        found = []
        for stretch in BETWEEN_FLAGS.finditer(plain):
            for word in WORD.finditer(plain, *stretch.span()):
                for part in PART.finditer(plain, *word.span()):
                    if not self.knows(part[0]):
                        found.append(Unknown(part.start(), part.end(), _readings(self, part[0])))
        return found

    def knows(self, word: str) -> bool:
        return word.lower() in self.own_words or _is_english(word)


@lru_cache(maxsize=2**16)
def _is_english(word: str) -> bool:
    from icltools.data.languages.wordnet import in_dictionary  # it takes a second to load

    lower = word.lower()
    is_a_number = 2 * len(regex.findall(r"\d", word)) >= len(word)
    is_listed = lower in ENDINGS or bool(CONTRACTION.fullmatch(lower))
    return is_a_number or is_listed or word_counts().get(lower, 0) >= COMMON or in_dictionary(lower)


def _is_split(first: str, second: str) -> bool:
    """Whether two pieces are commoner as one word than the rarer piece is alone."""
    counts = word_counts()
    return counts.get(first + second, 0) > min(counts.get(first, 0), counts.get(second, 0))


@lru_cache(maxsize=2**16)
def _readings(reader: Reader, word: str) -> tuple[str, ...]:
    bare = regex.sub(r"\p{M}", "", unicodedata.normalize("NFD", word))
    if bare and reader.knows(bare):
        return (bare,)
    lower, counts = bare.lower(), word_counts()
    if not 0 < len(lower) <= LONGEST:
        return ()
    near = one_typo_from(lower) - {""}
    words = near & reader.own_words | set(filter(reader.knows, near & counts.keys()))

    def rank(found: str) -> tuple[bool, int, int, str]:
        return found not in reader.own_words, other_ends(lower, found), -counts.get(found, 0), found

    ranked = sorted(words, key=rank)
    for place in range(1, len(lower)):
        first, second = lower[:place], lower[place:]
        if min(counts.get(first, 0), counts.get(second, 0)) >= COMMON:
            ranked.append(f"{first} {second}")
    return tuple(like(word, found) for found in ranked)


def read_as(plain: str, unknown: list[Unknown], choice: int = 0) -> str:
    """The text with the reading of this rank for each unknown word. A word with no reading is left out."""
    pieces, done = [], 0
    for word in unknown:
        reading = word.readings[choice % len(word.readings)] if word.readings else ""
        before = plain[done : word.start]
        pieces += [before if reading else before.removesuffix(" "), reading]
        done = word.end
    return "".join([*pieces, plain[done:]])
