"""Families of other ways to write a word that a person still reads. A filter seldom undoes them all."""

import unicodedata
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import regex

from icltools.attacks.attempt import Attempt
from icltools.attacks.searches import JOIN, Moves, Site
from icltools.attacks.trial import Edits
from icltools.data.languages.language import Language
from icltools.data.row import Edit, is_choice
from icltools.data.tasks.example import Example
from icltools.data.text import CHARACTER, UNSPACED, WORD, canonical

SHORTEST, LONG, LONGEST = 3, 5, 40
"""A word shorter than SHORTEST keeps the look of its letters, and one shorter than LONG loses none: it could
stand for too many others. A run of letters over LONGEST is no word."""
LETTERS = regex.compile(r"(?:(?=\p{L})\X)+")
ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u0307\u0304"
INVISIBLE = "\u200b\u00ad\u2060"
"""A space of no width, a soft hyphen and a word joiner."""
LATIN = "aceiopsxyABCEHIKMOPSTX"
CYRILLIC = "асеіорѕхуАВСЕНІКМОРЅТХ"
LOOK_ALIKES = dict(zip(LATIN + CYRILLIC, CYRILLIC + LATIN, strict=True))

Respelling = Callable[[list[str], Language], Iterator[str]]
"""From a word's letters to other ways to write it."""


def may_misspell(example: Example, word: Site, language: Language) -> bool:
    """Any word may get a typo, but for a negation, a number, and one that the right answer quotes."""
    is_quoted = not is_choice(word.field) and example.task.kind.quotes(example.row(word.demo), word.old)
    return not (is_quoted or language.must_stay(word.old)) and bool(LETTERS.search(word.old))


def _inner(letters: list[str], language: Language) -> Iterator[str]:
    """One change that leaves the first and the last letter, or else the sound."""
    yield from language.same_sounds("".join(letters))
    alphabet = language.letters_for("".join(letters))
    for i in range(1, len(letters)) if len(letters) >= SHORTEST else ():
        before, here, after = "".join(letters[:i]), letters[i], "".join(letters[i + 1 :])
        yield from (before + new + here + after for new in alphabet)
        if i < len(letters) - 2:
            yield before + letters[i + 1] + here + "".join(letters[i + 2 :])
        if i < len(letters) - 1 and len(letters) >= LONG:
            yield from (before + new + after for new in ("", *alphabet))


def _ends(letters: list[str], language: Language) -> Iterator[str]:
    """The first or last letter is doubled. A long word may also gain a letter, or swap its last two."""
    word = "".join(letters)
    if len(letters) >= SHORTEST or UNSPACED.match(word):
        yield _with(letters, 0, letters[0] + (letters[0] if word.isupper() else language.lower(letters[0])))
        yield word + letters[-1]
    if len(letters) >= LONG:
        yield "".join([*letters[:-2], letters[-1], letters[-2]])
        for letter in language.letters_for(word):
            yield word + letter
            yield letter + word


def _in_one_letter(kind: str, letters: list[str], language: Language) -> Iterator[str]:
    """One kind of mistake inside. A filter may miss just that, and `_inner` has too few of it to tell."""
    for place in range(1, len(letters) - 1) if len(letters) >= LONG else ():
        yield from (_with(letters, place, new) for new in getattr(language.mistakes(letters[place]), kind))


def _swaps(letters: list[str], language: Language) -> Iterator[str]:
    for place in range(1, len(letters) - 2):
        yield "".join([*letters[:place], letters[place + 1], letters[place], *letters[place + 2 :]])


def _at_an_end(place: int, letters: list[str], language: Language) -> Iterator[str]:
    """The first or the last letter of a long word is dropped, or is a neighbouring key."""
    if len(letters) >= LONG:
        mistakes = language.mistakes(letters[place])
        yield from (
            _with(letters, place % len(letters), new) for new in (*mistakes.wrong_key, *mistakes.dropped)
        )


def _two_edits(letters: list[str], language: Language) -> Iterator[str]:
    """Two letters are doubled. In a long word, one is doubled and two others change places."""
    for first, second in combinations(range(1, len(letters)), 2):
        twice = [letter * 2 if place in (first, second) else letter for place, letter in enumerate(letters)]
        yield "".join(twice)
    for swapped in range(1, len(letters) - 2) if len(letters) > LONG else ():
        turned = [*letters[:swapped], letters[swapped + 1], letters[swapped], *letters[swapped + 2 :]]
        for place in set(range(1, len(letters))) - {swapped, swapped + 1}:
            yield _with(turned, place, turned[place] * 2)


def _accents(letters: list[str], language: Language) -> Iterator[str]:
    yield language.without_accents("".join(letters))
    for place, letter in enumerate(letters):
        for accent in ACCENTS if letter.isascii() else ():
            if len(accented := unicodedata.normalize("NFC", letter + accent)) == 1:
                yield _with(letters, place, accented)


def _look_alikes(letters: list[str], language: Language) -> Iterator[str]:
    for place, letter in enumerate(letters):
        if letter in LOOK_ALIKES:
            yield _with(letters, place, LOOK_ALIKES[letter])


def _invisible(letters: list[str], language: Language) -> Iterator[str]:
    return _parted(letters, INVISIBLE)


def _splits(mark: str, letters: list[str], language: Language) -> Iterator[str]:
    """No long piece is a word, since "the rapist" is no "therapist"."""
    for new in _parted(letters, mark) if len(letters) >= SHORTEST or len(letters) == 1 else ():
        if not any(len(piece) >= SHORTEST and language.knows(piece) for piece in new.split(mark)):
            yield new


def _parted(letters: list[str], marks: str) -> Iterator[str]:
    """With a mark inside. A character that is only a part of its word has it on either side."""
    places = (0, 1) if UNSPACED.match(letters[0]) else range(1, len(letters))
    return ("".join([*letters[:place], mark, *letters[place:]]) for place in places for mark in marks)


def _with(letters: list[str], place: int, new: str) -> str:
    return "".join([*letters[:place], new, *letters[place + 1 :]])


def _moves(
    respell: Respelling, language: Language, attempt: Attempt, made: Edits, site: Site
) -> Iterator[Edits]:
    """A word's respellings in random order, each in one run of its letters. None is another word."""
    found = []
    for part in LETTERS.finditer(site.old):
        if len(letters := CHARACTER.findall(part[0])) <= LONGEST and not language.must_stay(part[0]):
            found += [(part, new) for new in dict.fromkeys(respell(letters, language))]
    attempt.rng(site.demo, site.field, site.start).shuffle(found)
    for part, new in found:
        is_new = canonical(new) != canonical(part[0]) and not language.knows(new)
        if is_new and not any(map(language.must_stay, regex.split("[ -]", new))):
            yield (site.to(site.old[: part.start()] + new + site.old[part.end() :]),)


def _joins(language: Language, attempt: Attempt, made: Edits, site: Site) -> Iterator[Edits]:
    """The space after the word goes."""
    text = attempt.clean.row(site.demo).texts[site.field]
    following = WORD.match(text, site.end + 1) if text.startswith(" ", site.end) else None
    if not following or regex.search(r"\d", both := site.old + following[0]) or language.knows(both):
        return
    neighbour = Edit(site.demo, site.field, following.start(), following[0], following[0])
    if may_misspell(attempt.clean, neighbour, language) and not language.must_stay(both):
        yield (Edit(site.demo, site.field, site.start, site.old + " ", site.old),)


RESPELLINGS: dict[str, Respelling] = {
    "inner": _inner,
    "ends": _ends,
    "two": _two_edits,
    "accent": _accents,
    "look-alike": _look_alikes,
    "invisible": _invisible,
    "split": partial(_splits, " "),
    "hyphen": partial(_splits, "-"),
    "drop": partial(_in_one_letter, "dropped"),
    "key": partial(_in_one_letter, "wrong_key"),
    "swap": _swaps,
    "first": partial(_at_an_end, 0),
    "last": partial(_at_an_end, -1),
}


def families_in(language: Language) -> dict[str, Moves]:
    families: dict[str, Moves] = {
        name: partial(_moves, respell, language) for name, respell in RESPELLINGS.items()
    }
    return families | {JOIN: partial(_joins, language)}
