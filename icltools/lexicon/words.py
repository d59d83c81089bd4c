"""Stop words, and letter case."""

from pathlib import Path

from icltools.basics.files import read_text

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
