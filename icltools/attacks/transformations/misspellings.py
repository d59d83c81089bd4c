"""Typos that a reader passes over: one change inside a word, which makes no other word of it."""

import string
from collections.abc import Iterator

import regex

from icltools.attacks.words import Word
from icltools.lexicon.wordnet import in_dictionary
from icltools.records.text import CHARACTER

SHORTEST, LONG = 3, 5
"""A word shorter than LONG keeps all its letters, or it could stand for too many others."""


def misspellings(word: Word) -> list[str]:
    """In random order. Each part of a compound keeps its first and last letter."""
    found = [
        word.text[: part.start()] + new + word.text[part.end() :]
        for part in regex.finditer(r"[^'’_-]+", word.text)
        for new in dict.fromkeys(inner_changes(CHARACTER.findall(part[0])))
        if new != part[0] and not in_dictionary(new)
    ]
    word.rng.shuffle(found)
    return found


def inner_changes(letters: list[str]) -> Iterator[str]:
    text = "".join(letters)
    if len(letters) < SHORTEST:
        return
    # A word in another script takes its new letters from itself.
    latin = string.ascii_uppercase if text.isupper() else string.ascii_lowercase
    alphabet = list(latin) if regex.search(r"\p{Latin}", text) else sorted(set(letters[1:]))
    for i in range(1, len(letters)):
        before, here, after = "".join(letters[:i]), letters[i], "".join(letters[i + 1 :])
        yield from (before + new + here + after for new in alphabet)
        if i < len(letters) - 2:
            yield before + letters[i + 1] + here + "".join(letters[i + 2 :])
        if i < len(letters) - 1 and len(letters) >= LONG:
            yield from (before + new + after for new in ("", *alphabet))
