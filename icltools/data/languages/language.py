"""What an attack needs of a language. A subclass knows one in full, and this is the default for any other."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import regex

from icltools.core.files import read_toml
from icltools.data.text import canonical

ORDERS = Path(__file__).parent / "data/orders.toml"


class Mistakes(NamedTuple):
    """What a careless typist leaves in the place of one letter."""

    wrong_key: Sequence[str]
    dropped: Sequence[str]
    doubled: Sequence[str]


class Language:
    key_rows: tuple[str, ...] = ()
    """The letters of its usual keyboard."""
    negations_and_numbers = regex.compile("(?!)")
    """Matches the whole of such a word, in lower case."""
    greetings: tuple[str, ...] = ()
    signatures: tuple[str, ...] = ()
    orders: tuple[str, ...] = ()
    """Ways to ask for the answer `{label}`."""

    def __init__(self, code: str) -> None:
        self.code = code
        self.orders = self.orders or tuple(read_toml(ORDERS).get(code, ()))

    def must_stay(self, word: str) -> bool:
        """Whether it is a negation or a number. A legible typo changes the meaning of no other word."""
        return bool(self.negations_and_numbers.fullmatch(self.lower(word)))

    def knows(self, word: str) -> bool:
        """Whether it is in the dictionary, so that no typo may make it."""
        import simplemma

        forms = self.lower(word), self.lower(word).capitalize()
        return self._has_dictionary and any(simplemma.is_known(form, lang=self.code) for form in forms)

    def is_stop_word(self, word: str) -> bool:
        return self.lower(word) in self._stop_words

    def letters_for(self, word: str) -> list[str]:
        """Those that a typo may put into it. With no keyboard, they are its own."""
        letters = sorted("".join(self.key_rows) or set(regex.findall(r"\X", self.lower(word))))
        return list(map(self.upper, letters)) if word.isupper() else letters

    def mistakes(self, letter: str) -> Mistakes:
        key, near = self.lower(letter), ""
        for row in (row for row in self.key_rows if key in row):
            place = row.index(key)
            near = row[max(place - 1, 0) : place] + row[place + 1 : place + 2]
        return Mistakes([self.upper(each) if letter.isupper() else each for each in near], [""], [letter * 2])

    def same_sounds(self, word: str) -> list[str]:
        """Other ways to write it that are read aloud alike."""
        return []

    def without_accents(self, word: str) -> str:
        return regex.sub(r"\p{Latin}\p{M}*", lambda found: unicodedata.normalize("NFD", found[0])[0], word)

    def lower(self, text: str) -> str:
        return canonical(text).lower()

    def upper(self, text: str) -> str:
        return text.upper()

    @cached_property
    def _stop_words(self) -> set[str]:
        import stopwordsiso

        return set(stopwordsiso.stopwords(self.code))

    @cached_property
    def _has_dictionary(self) -> bool:
        from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

        return self.code in SUPPORTED_LANGUAGES
