"""Typos that a reader passes over: one change inside a word, which makes no other word of it."""

import string
from collections.abc import Iterator

import regex

from icltools.attacks.words import Word
from icltools.lexicon.wordnet import in_dictionary
from icltools.records.text import CHARACTER, NUMBER
from icltools.tasks.example import Example

NEGATIONS = {
    "no",
    "not",
    "never",
    "none",
    "nothing",
    "nobody",
    "nowhere",
    "neither",
    "nor",
    "cannot",
    "without",
}
NEGATIONS |= {"hardly", "barely", "scarcely", "dont", "doesnt", "didnt", "isnt", "wasnt", "cant", "wont"}
SHORTEST, LONG = 3, 5
"""A word shorter than LONG keeps all its letters, or it could stand for too many others."""


def may_misspell(example: Example, word: str) -> bool:
    """Not a negation, a number or a name of an answer."""
    answers = " ".join([*example.task.classes, *example.template.words.values()]).casefold()
    parts = set(word.casefold().split("-"))
    return not (NUMBER.search(word) or parts & {*NEGATIONS, *regex.findall(r"[^\W_]+", answers)})


def misspellings(word: Word) -> list[str]:
    """In random order. Each part of a compound keeps its first and last letter."""
    found = [
        word.text[: part.start()] + new + word.text[part.end() :]
        for part in regex.finditer(r"[^'’_-]+", word.text)
        for new in dict.fromkeys(_inner_changes(CHARACTER.findall(part[0])))
        if new != part[0] and not in_dictionary(new)
    ]
    word.rng.shuffle(found)
    return found


def _inner_changes(letters: list[str]) -> Iterator[str]:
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
