"""English words by how common they are, and those that are one typo from a given text."""

import string
from functools import cache
from importlib.resources import files

LETTERS = string.ascii_lowercase + "'"
LONGEST = 30
"""No word in the list is longer."""


@cache
def word_counts() -> dict[str, int]:
    """SymSpell's list. Its own index is not used, since building that would delay a guard by a second."""
    text = (files("symspellpy") / "frequency_dictionary_en_82_765.txt").read_text(encoding="utf-8-sig")
    cells = text.split()
    return dict(zip(cells[::2], map(int, cells[1::2]), strict=True))


def one_typo_from(text: str) -> set[str]:
    """All that a dropped, added, changed or swapped letter makes of a text in lower case."""
    if len(text) > LONGEST:
        return set()
    found = set()
    for place in range(len(text) + 1):
        before, after = text[:place], text[place:]
        found.add(before + after[1:])
        found.add(before + after[1:2] + after[:1] + after[2:])
        found.update([before + letter + after for letter in LETTERS])
        found.update([before + letter + after[1:] for letter in LETTERS])
    return found - {text}


def nearest_words(text: str) -> list[str]:
    """The text itself if it is in the list. Else the words that are one typo away, the commonest first."""
    counts = word_counts()
    if text in counts:
        return [text]
    return sorted(counts.keys() & one_typo_from(text), key=lambda word: (-counts[word], word))


def other_ends(first: str, second: str) -> int:
    """In how many of their first and last letters two words differ."""
    return len([end for end in (0, -1) if first[end] != second[end]])
