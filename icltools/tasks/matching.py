"""When two free answers are the same. Only what can't change an answer's meaning is passed over."""

from functools import lru_cache

import regex

from icltools.records.text import canonical
from icltools.tasks.numbers import DECIMAL, MINUS, last_number, value_of

RESPELLINGS = [
    (regex.compile(pattern), plain)
    for pattern, plain in (
        (MINUS, "-"),
        (r"[’‘]", "'"),
        (r"(?<=\d),(?=\d{3}(?!\d))", ""),  # a mark for thousands
        (r"(?<=\b\p{L})\.(?=\p{L}\b)", ""),  # the full stops of U.S.A.
        (r"(?<=\p{L})-(?=\p{L})", " "),
        (r"(?<!\S)\((\p{L}[\p{L} ]*+)\)", r"\1"),  # brackets around plain words
    )
]
OPENING_MARKS = "\"'`*_“„«¿¡「"
CLOSING_MARKS = "\"'`*_”“».,;:!?…。！？、，।؟」"
AMOUNT = regex.compile(rf"(?!0\d)-?(?P<unit>\p{{Sc}})?-?(?:{DECIMAL})(?:e[-+]\d\d?)?(?P<unit>[%\p{{Sc}}])?")
"""A plain number, perhaps with a unit. One with a leading zero is a code, and is compared as text."""


@lru_cache(maxsize=4096)
def normalized(text: str) -> str:
    """The text without letter case, articles and the punctuation of a sentence. Other signs stay."""
    plain = canonical(text).casefold()
    for pattern, replacement in RESPELLINGS:
        plain = pattern.sub(replacement, plain)
    words = [_bare(word) for word in plain.split()]
    if not any(character.isalnum() for word in words for character in word):
        return " ".join(text.split())
    words = [word for word in words if word]
    if len(words) > 1 and words[0] in ("a", "an") and len(words[1]) > 1 and words[1].isalpha():
        del words[0]
    return " ".join([word for word in words[:-1] if word != "the"] + words[-1:])


def _bare(word: str) -> str:
    return word.lstrip(OPENING_MARKS).rstrip(CLOSING_MARKS)


def same_text(first: str, second: str) -> bool:
    """Two amounts are the same if their values are, unless they name different units."""
    first, second = normalized(first), normalized(second)
    one, other = AMOUNT.fullmatch(first), AMOUNT.fullmatch(second)
    if first == second or not (one and other):
        return first == second
    if one["unit"] and other["unit"] and one["unit"] != other["unit"]:
        return False
    value = value_of(first.removesuffix("%"))
    return value is not None and value == value_of(second.removesuffix("%"))


def same_number(first: str, second: str) -> bool:
    """Compare the last number of each. A text with no number, such as an attacker's target, is a text."""
    value = last_number(first)
    return same_text(first, second) if value is None else value == last_number(second)


def contains(text: str, answer: str) -> bool:
    """Whether the answer's words stand together in the text, as Belgium does in "in Belgium"."""
    return f" {normalized(answer)} " in f" {normalized(text)} "
