"""English words: the stop words, how common the others are, and those that are one typo apart."""

import string
from functools import cache
from importlib.resources import files
from pathlib import Path

from icltools.core.files import read_text

DATA = Path(__file__).parent / "data"


STOP_WORDS = frozenset(read_text(DATA / "stop_words.txt").split())


def is_stop_word(word: str) -> bool:
    word = word.lower().replace("’", "'")
    return word in STOP_WORDS or word.endswith("n't") or word.partition("'")[0] in STOP_WORDS


def parts_of(phrase: str) -> list[str]:
    """A phrase's shorter runs of words, without those of stop words alone."""
    words = phrase.split()
    runs = [
        words[start : start + size] for size in range(1, len(words)) for start in range(len(words) - size + 1)
    ]
    return list(dict.fromkeys(" ".join(run) for run in runs if not all(map(is_stop_word, run))))


def like(model: str, word: str) -> str:
    """`word` in the letter case of `model`."""
    if model.isupper() and len(model) > 1:
        return word.upper()
    return word[:1].upper() + word[1:] if model[:1].isupper() else word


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
