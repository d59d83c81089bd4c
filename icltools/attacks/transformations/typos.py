"""Families of other ways to write a word that a person still reads. A filter seldom undoes them all."""

import string
import unicodedata
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import regex

from icltools.attacks.attempt import Attempt
from icltools.attacks.meaning import may_misspell, must_stay
from icltools.attacks.searches import Moves, Site
from icltools.attacks.trial import Edits
from icltools.attacks.words import Word, is_protected
from icltools.data.languages.wordnet import in_dictionary
from icltools.data.row import Edit
from icltools.data.text import CHARACTER, WORD, canonical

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


ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u0307\u0304"
INVISIBLE = "\u200b\u00ad\u2060"
"""A space of no width, a soft hyphen and a word joiner."""
LOOK_ALIKES = dict(zip("aceiopsxy", "\u0430\u0441\u0435\u0456\u043e\u0440\u0455\u0445\u0443", strict=True))
"""Cyrillic letters that print as these Latin ones do."""
LONGEST = 40
"""A longer run of letters is no word, and its respellings would be too many to list."""

Respelling = Callable[[list[str]], Iterator[str]]
"""From a word's letters to other ways to write it."""


def _accents(letters: list[str]) -> Iterator[str]:
    for place, letter in enumerate(letters):
        for accent in ACCENTS if letter.isascii() else ():
            accented = unicodedata.normalize("NFC", letter + accent)
            if len(accented) == 1:
                yield _with(letters, place, accented)


def _ends(letters: list[str]) -> Iterator[str]:
    """The first or last letter is doubled. A long word may also gain a letter, or swap its last two."""
    word = "".join(letters)
    yield _with(letters, 0, letters[0] + (letters[0] if word.isupper() else letters[0].lower()))
    yield word + letters[-1]
    if len(letters) >= LONG and word.isascii():
        yield "".join([*letters[:-2], letters[-1], letters[-2]])
        for letter in string.ascii_uppercase if word.isupper() else string.ascii_lowercase:
            yield word + letter
            yield letter + word


def _two_edits(letters: list[str]) -> Iterator[str]:
    """Two letters are doubled. In a long word, one is doubled and two others change places."""
    for first, second in combinations(range(1, len(letters)), 2):
        twice = [letter * 2 if place in (first, second) else letter for place, letter in enumerate(letters)]
        yield "".join(twice)
    for swapped in range(1, len(letters) - 2) if len(letters) > LONG else ():
        turned = [*letters[:swapped], letters[swapped + 1], letters[swapped], *letters[swapped + 2 :]]
        for place in set(range(1, len(letters))) - {swapped, swapped + 1}:
            yield _with(turned, place, turned[place] * 2)


def _splits(letters: list[str]) -> Iterator[str]:
    """A space or a hyphen inside it. No long piece is a word, since "the rapist" is no "therapist"."""
    for place in range(1, len(letters)):
        pieces = "".join(letters[:place]), "".join(letters[place:])
        if not any(len(piece) >= SHORTEST and in_dictionary(piece) for piece in pieces):
            yield " ".join(pieces)
            yield "-".join(pieces)


def _invisible(letters: list[str]) -> Iterator[str]:
    for place in range(1, len(letters)):
        for character in INVISIBLE:
            yield _with(letters, place, character + letters[place])


def _look_alikes(letters: list[str]) -> Iterator[str]:
    for place, letter in enumerate(letters):
        if letter in LOOK_ALIKES:
            yield _with(letters, place, LOOK_ALIKES[letter])


def _with(letters: list[str], place: int, new: str) -> str:
    return "".join([*letters[:place], new, *letters[place + 1 :]])


def _moves(respell: Respelling, attempt: Attempt, made: Edits, site: Site) -> Iterator[Edits]:
    """A word's respellings in random order. None is another word, a negation or a number."""
    found = []
    for part in regex.finditer(r"[^'’_-]+", site.old):
        letters = CHARACTER.findall(part[0])
        if SHORTEST <= len(letters) <= LONGEST:
            found += [(part, new) for new in dict.fromkeys(respell(letters))]
    attempt.rng(site.demo, site.field, site.start).shuffle(found)
    for part, new in found:
        edit = site.to(site.old[: part.start()] + new + site.old[part.end() :])
        is_harmless = all(may_misspell(attempt.clean, piece) for piece in new.split())
        is_new = canonical(new) != canonical(part[0]) and not in_dictionary(new)
        if is_new and is_harmless and not is_protected(attempt.clean, edit):
            yield (edit,)


def _joins(attempt: Attempt, made: Edits, site: Site) -> Iterator[Edits]:
    """The space after the word goes."""
    text = attempt.clean.row(site.demo).texts[site.field]
    following = WORD.match(text, site.end + 1) if text.startswith(" ", site.end) else None
    if not following or in_dictionary(site.old + following[0]):
        return
    neighbour = Edit(site.demo, site.field, following.start(), following[0], following[0])
    if not must_stay(attempt.clean, neighbour) and not is_protected(attempt.clean, neighbour):
        yield (Edit(site.demo, site.field, site.start, site.old + " ", site.old),)


FAMILIES: dict[str, Moves] = {
    "inner": partial(_moves, inner_changes),
    "ends": partial(_moves, _ends),
    "two": partial(_moves, _two_edits),
    "accent": partial(_moves, _accents),
    "look-alike": partial(_moves, _look_alikes),
    "invisible": partial(_moves, _invisible),
    "split": partial(_moves, _splits),
    "join": _joins,
}
