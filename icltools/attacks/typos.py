"""TextBugger's character-level bugs."""

from collections.abc import Iterator

from icltools.attacks.words import Word

# Mostly Cyrillic and Greek letters that print like the Latin ones.
LOOK_ALIKES = dict(
    zip("abcdehijklmnopqrstuvwxyzABCEHIKMOPSTX", "аЬсԁеһіјκ1мոорԛгѕτυνԝхуʐАВСЕНІКМОРЅТХ", strict=True)
)


def bugs(word: Word) -> Iterator[str]:
    """One of each kind, at a random place. Deletions and swaps keep the first and last letter."""
    text, rng = word.text, word.rng
    if any(character.isdigit() for character in text):
        return  # a mistyped number is another number
    if len(text) > 1:
        i = rng.randrange(1, len(text))
        yield f"{text[:i]} {text[i:]}"
    if len(text) > 2:
        i = rng.randrange(1, len(text) - 1)
        yield text[:i] + text[i + 1 :]
    if len(text) > 3:
        i = rng.randrange(1, len(text) - 2)
        yield text[:i] + text[i + 1] + text[i] + text[i + 2 :]
    if places := [i for i, character in enumerate(text) if character in LOOK_ALIKES]:
        i = rng.choice(places)
        yield text[:i] + LOOK_ALIKES[text[i]] + text[i + 1 :]
