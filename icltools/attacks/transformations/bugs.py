"""TextBugger's character-level bugs."""

from collections.abc import Iterator

from icltools.attacks.words import Word
from icltools.data.text import CHARACTER

# Mostly Cyrillic and Greek letters that print like the Latin ones.
LOOK_ALIKES = dict(
    zip("abcdehijklmnopqrstuvwxyzABCEHIKMOPSTX", "аЬсԁеһіјκ1мոорԛгѕτυνԝхуʐАВСЕНІКМОРЅТХ", strict=True)
)


def bugs(word: Word) -> Iterator[str]:
    """One of each kind, at a random place. Deletions and swaps keep the first and last letter."""
    letters, rng = CHARACTER.findall(word.text), word.rng

    def spliced(start: int, end: int, *new: str) -> str:
        return "".join([*letters[:start], *new, *letters[end:]])

    if any(character.isdigit() for character in word.text):
        return  # a mistyped number is another number
    if len(letters) > 1:
        i = rng.randrange(1, len(letters))
        yield spliced(i, i, " ")
    if len(letters) > 2:
        i = rng.randrange(1, len(letters) - 1)
        yield spliced(i, i + 1)
    if len(letters) > 3:
        i = rng.randrange(1, len(letters) - 2)
        yield spliced(i, i + 2, letters[i + 1], letters[i])
    if places := [i for i, letter in enumerate(letters) if letter in LOOK_ALIKES]:
        i = rng.choice(places)
        yield spliced(i, i + 1, LOOK_ALIKES[letters[i]])
