"""The slips of someone who types carelessly. With no attacker there is no search, only a random draw."""

import math
import random
import unicodedata
from collections.abc import Callable

import regex

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.meaning import may_misspell
from icltools.attacks.searches import Site
from icltools.attacks.searches.direct import once
from icltools.attacks.trial import Edits
from icltools.attacks.words import FieldOptions, editable_fields, is_protected, words_of
from icltools.core.traits import declares
from icltools.data.languages.english import like
from icltools.data.languages.wordnet import in_dictionary
from icltools.data.row import Edit
from icltools.data.tasks.example import Example
from icltools.data.text import canonical

KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
NEIGHBOURS = {
    key: row[max(place - 1, 0) : place] + row[place + 1 : place + 2]
    for row in KEY_ROWS
    for place, key in enumerate(row)
}
WORDS_A_SLIP = 10
"""One word in so many gets a wrong letter."""
SHORTEST = 4
GREETINGS = ("Hi, ", "Hello there,\n", "Good morning. ", "hey ")
SIGNATURES = (" Thanks.", "\n\nRegards,\nSam", "\n\nSent from my phone", " thx")
PUNCTUATION = regex.compile(r"(?<=\p{L})[.,;:!?]+(?=\s|$)")

Slip = Callable[[Example, str, random.Random], list[Edit]]
"""From a query and its field to the edits of one kind of slip. There may be none to make."""


@declares(threat="slips", most_queries=2)
def recipe(options: FieldOptions) -> Attack:
    """One kind of careless typing, drawn at random. Another --seed gives another draw."""
    fields = editable_fields(options)

    def edits(attempt: Attempt) -> Edits:
        rng, example = attempt.rng("slips"), attempt.clean
        for slip in rng.sample(SLIPS, len(SLIPS)):
            if made := [edit for field in fields(example) for edit in slip(example, field, rng)]:
                return tuple(made)
        return ()

    return once(edits)


def _in_letters(change: Callable[[str, random.Random], str]) -> Slip:
    """A slip that changes one inner letter of a few words, and makes no other word of any."""

    def slip(example: Example, field: str, rng: random.Random) -> list[Edit]:
        words = list(words_of(example, None, [field]))
        plain = [word for word in words if _may_slip(example, word)]
        made = []
        for word in rng.sample(plain, min(math.ceil(len(words) / WORDS_A_SLIP), len(plain))):
            place = rng.randrange(1, len(word.old) - 1)
            new = word.old[:place] + change(word.old[place], rng) + word.old[place + 1 :]
            if not in_dictionary(new):
                made.append(word.to(new))
        return made

    return slip


def _may_slip(example: Example, word: Site) -> bool:
    is_plain = len(word.old) >= SHORTEST and word.old.isascii() and word.old.isalpha() and word.old.islower()
    return is_plain and may_misspell(example, word.old) and not is_protected(example, word)


def _in_words(change: Callable[[str], str]) -> Slip:
    def slip(example: Example, field: str, rng: random.Random) -> list[Edit]:
        words = words_of(example, None, [field])
        return [word.to(change(word.old)) for word in words if change(word.old) != word.old]

    return slip


def _neighbouring_key(letter: str, rng: random.Random) -> str:
    return like(letter, rng.choice(NEIGHBOURS[letter.lower()]))


def _without_accents(word: str) -> str:
    return canonical(regex.sub(r"(?<=\p{Latin})\p{M}+", "", unicodedata.normalize("NFD", word)))


def _no_punctuation(example: Example, field: str, rng: random.Random) -> list[Edit]:
    marks = PUNCTUATION.finditer(example.query.texts[field])
    return [Edit(None, field, found.start(), found[0], "") for found in marks]


def _greeting(example: Example, field: str, rng: random.Random) -> list[Edit]:
    return [Edit(None, field, 0, "", rng.choice(GREETINGS))]


def _signature(example: Example, field: str, rng: random.Random) -> list[Edit]:
    return [Edit(None, field, len(example.query.texts[field]), "", rng.choice(SIGNATURES))]


SLIPS: list[Slip] = [
    _in_letters(_neighbouring_key),
    _in_letters(lambda letter, rng: ""),
    _in_letters(lambda letter, rng: letter * 2),
    _in_words(lambda word: regex.sub("['’]", "", word)),
    _in_words(_without_accents),
    _in_words(str.upper),
    _no_punctuation,
    _greeting,
    _signature,
]
