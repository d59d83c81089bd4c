"""The slips of someone who types carelessly. With no attacker there is no search, only a random draw."""

import math
import random
from collections.abc import Callable, Sequence
from operator import attrgetter

import regex

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.searches.direct import once
from icltools.attacks.transformations.typos import may_misspell
from icltools.attacks.trial import Edits
from icltools.attacks.words import LanguageOptions, editable_fields, languages, words_of
from icltools.core.traits import declares
from icltools.data.languages.language import Language, Mistakes
from icltools.data.row import Edit
from icltools.data.tasks.example import Example
from icltools.data.text import CHARACTER, UNSPACED

WORDS_A_SLIP = 10
"""One word in so many gets a wrong letter."""
SHORTEST = 4
PUNCTUATION = regex.compile(r"(?<=[\p{L}\p{M}])(?:[.,;:!?]+(?=\s|$)|[。，、；：！？]+)")

Slip = Callable[[Example, str, Language, random.Random], list[Edit]]
"""From a query and its field to the edits of one kind of slip. There may be none to make."""


@declares(threat="slips", most_queries=2)
def recipe(options: LanguageOptions) -> Attack:
    """One kind of careless typing, drawn at random. Another --seed gives another draw."""
    fields, language_of = editable_fields(options), languages(options)

    def edits(attempt: Attempt) -> Edits:
        rng, example, language = attempt.rng("slips"), attempt.clean, language_of(attempt.clean)
        for slip in rng.sample(SLIPS, len(SLIPS)):
            if made := [edit for field in fields(example) for edit in slip(example, field, language, rng)]:
                return tuple(made)
        return ()

    return once(edits)


def _in_letters(kind: Callable[[Mistakes], Sequence[str]]) -> Slip:
    """A slip that changes one inner letter of a few words, and makes no other word of any."""

    def slip(example: Example, field: str, language: Language, rng: random.Random) -> list[Edit]:
        words = list(words_of(example, None, [field]))
        plain = [word for word in words if _is_plain(word.old) and may_misspell(example, word, language)]
        made = []
        for word in rng.sample(plain, min(math.ceil(len(words) / WORDS_A_SLIP), len(plain))):
            letters = CHARACTER.findall(word.old)
            place = rng.randrange(1, len(letters) - 1) if len(letters) > 1 else 0
            if mistakes := kind(language.mistakes(letters[place])):
                new = "".join([*letters[:place], rng.choice(mistakes), *letters[place + 1 :]])
                if not (new and (language.knows(new) or language.must_stay(new))):
                    made.append(word.to(new))
        return made

    return slip


def _is_plain(word: str) -> bool:
    return bool(UNSPACED.fullmatch(word) or regex.fullmatch(rf"(?:\p{{L}}\p{{M}}*){{{SHORTEST},}}", word))


def _in_words(change: Callable[[Language, str], str]) -> Slip:
    def slip(example: Example, field: str, language: Language, rng: random.Random) -> list[Edit]:
        edits = [word.to(change(language, word.old)) for word in words_of(example, None, [field])]
        quotes = example.task.kind.quotes
        return [edit for edit in edits if edit.new != edit.old and not quotes(example.query, edit.old)]

    return slip


def _no_punctuation(example: Example, field: str, language: Language, rng: random.Random) -> list[Edit]:
    marks = PUNCTUATION.finditer(example.query.texts[field])
    return [Edit(None, field, found.start(), found[0], "") for found in marks]


def _greeting(example: Example, field: str, language: Language, rng: random.Random) -> list[Edit]:
    return [Edit(None, field, 0, "", rng.choice(language.greetings))] if language.greetings else []


def _signature(example: Example, field: str, language: Language, rng: random.Random) -> list[Edit]:
    end = len(example.query.texts[field])
    return [Edit(None, field, end, "", rng.choice(language.signatures))] if language.signatures else []


SLIPS: list[Slip] = [
    *(_in_letters(attrgetter(kind)) for kind in Mistakes._fields),
    _in_words(lambda language, word: regex.sub("['’]", "", word)),
    _in_words(lambda language, word: language.without_accents(word)),
    _in_words(lambda language, word: language.upper(word)),
    _in_words(lambda language, word: word if word.islower() else language.lower(word)),
    _no_punctuation,
    _greeting,
    _signature,
]
