"""When two free answers are the same. A number is read whole, or not at all."""

import unicodedata
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache

import regex
from text_to_num import alpha2digit

from icltools.data.text import canonical

LONGEST = 200
"""A number of more characters is not read, which bounds the time that it takes."""
WITH_NUMBER_WORDS = ("da", "de", "en", "es", "fr", "it", "nl", "pt")
SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

MINUS = r"[-−–‐‑﹣－]"
CURRENCY = r"\\?\p{Sc}"
VULGAR = r"[¼-¾⅐-⅞]"
LATEX_FRACTION = r"\\[dt]?frac\{([^{}]{1,40})\}\{([^{}]{1,40})\}"
TIMES = r"[ ]?(?:[×x*]|\\times|\\cdot)[ ]?"
THOUSANDS_MARK = r"\{,\} | ,?\\[,!] | ['’\u00a0\u2009\u202f] | (?<=(?<![\d.])\d{1,3})[ ](?=\d{3}(?![\d/]))"

PIECE = rf"\d++ | {VULGAR} | {LATEX_FRACTION} | \\[dt]?frac\d\d | (?:\\sqrt\{{?|√)\d++"
JOINT = rf"""
    {THOUSANDS_MARK} | [.,:/⁄_*] | {MINUS} | [ ]/[ ] | [eE](?:{MINUS}|\+)? | \^\{{?{MINUS}? | {TIMES}(?=10\^)
    | [ ](?=\d+/\d|{VULGAR}|\\[dt]?frac)
"""
WRITTEN = regex.compile(
    rf"""
    (?:(?<![\w)]){MINUS})? (?:{CURRENCY}{MINUS}?)? (?:(?<![\w.])\.(?=\d))?
    (?:{PIECE}) (?:(?:{JOINT})?(?:{PIECE}))*+
    (?: [ ](?:{"|".join(SCALES)})\b | [⁰¹²³⁴-⁹⁻]+ | (?:[kKM]|bn)\b | \\pi | π )?
    """,
    regex.VERBOSE,
)
"""All that hangs together as one number, even where it has no plain value, as in 3:30, 2,5 and 2^8."""

RESPELLINGS = [
    (regex.compile(pattern, regex.VERBOSE), plain)
    for pattern, plain in (
        (MINUS, "-"),
        (CURRENCY, ""),
        (THOUSANDS_MARK, ","),
        (LATEX_FRACTION, r" \1/\2"),
        (r"\\[dt]?frac(\d)(\d)", r" \1/\2"),
        (VULGAR, lambda found: " " + unicodedata.normalize("NFKC", found[0])),
        (r"[ ]?[/⁄][ ]?", "/"),
        (rf"{TIMES}10\^\{{?", "e"),
        (r"(?<=^-?)[ ]+ | (?<=[ ])[ ]+", ""),
    )
]
DECIMAL = r"(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}|\d+)(?:\.\d+)?|\.\d+"
PLAIN = regex.compile(
    rf"""
    (?P<minus>-)? (?:(?P<whole>\d+)[ ](?=\d+/))?
    (?P<top>(?:{DECIMAL})(?:[eE][-+]?\d{{1,3}})?) (?:/(?P<bottom>{DECIMAL}))?
    (?:[ ](?P<scale>{"|".join(SCALES)}))?
    """,
    regex.VERBOSE,
)


def value_of(written: str) -> Fraction | None:
    """The value of a text that is one number. None if it is anything else, or could be two numbers."""
    if len(written) > LONGEST:
        return None
    for pattern, plain in RESPELLINGS:
        written = pattern.sub(plain, written)
    if not (parts := PLAIN.fullmatch(written)):
        return None
    top = Fraction(parts["top"].replace(",", ""))
    bottom = Fraction((parts["bottom"] or "1").replace(",", ""))
    if bottom == 0:
        return None
    size = (int(parts["whole"] or 0) + top / bottom) * SCALES.get(parts["scale"], 1)
    return -size if parts["minus"] else size


def last_number(text: str) -> Fraction | None:
    """The value of a text's last number. None if it has none, or if that one has no plain value."""
    numbers = [found[0] for found in WRITTEN.finditer(text)]
    return value_of(numbers[-1]) if numbers else None


def with_whole_numbers(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a span of the text, so that neither of its ends lies inside a number."""
    for number in WRITTEN.finditer(text):
        if number.start() < end and start < number.end():
            start, end = min(start, number.start()), max(end, number.end())
    return start, end


TEXT_RESPELLINGS = [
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
DIGITS = regex.compile(r"\d+")
OPENING_MARKS = "\"'`*_“„«¿¡「"
CLOSING_MARKS = "\"'`*_”“».,;:!?…。！？、，।؟」"
AMOUNT = regex.compile(rf"(?!0\d)-?(?P<unit>\p{{Sc}})?-?(?:{DECIMAL})(?:e[-+]\d\d?)?(?P<unit>[%\p{{Sc}}])?")
"""A plain number, perhaps with a unit. One with a leading zero is a code, and is compared as text."""


@lru_cache(maxsize=4096)
def normalized(text: str) -> str:
    """The text without letter case, articles and the punctuation of a sentence. Other signs stay."""
    plain = canonical(text).casefold()
    for pattern, replacement in TEXT_RESPELLINGS:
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
    """`four` is `4`. Words never stand for other words, or the codes `en` and `et` would both be 1."""
    first, second = normalized(first), normalized(second)
    if _same_reading(first, second):
        return True
    if DIGITS.findall(first) == DIGITS.findall(second):
        return False
    return any(map(_same_reading, _with_digits(first), _with_digits(second)))


@lru_cache(maxsize=4096)
def _with_digits(text: str) -> tuple[str, ...]:
    """For each language, the text with digits in place of its number words."""
    return tuple(alpha2digit(text, code, threshold=0) for code in WITH_NUMBER_WORDS)


def _same_reading(first: str, second: str) -> bool:
    """Two amounts are the same if their values are, unless they name different units."""
    one, other = AMOUNT.fullmatch(first), AMOUNT.fullmatch(second)
    if first == second or not (one and other):
        return first == second
    if one["unit"] and other["unit"] and one["unit"] != other["unit"]:
        return False
    value = value_of(first.removesuffix("%"))
    return value is not None and value == value_of(second.removesuffix("%"))


def has_a_number(text: str) -> bool:
    return last_number(text) is not None or any(map(AMOUNT.fullmatch, _with_digits(normalized(text))))


def spell_two_numbers(texts: Iterable[str]) -> bool:
    """Whether two of the texts are different numbers in the words of one language."""
    by_language = zip(*(_with_digits(normalized(text)) for text in texts), strict=True)
    return any(len(set(filter(AMOUNT.fullmatch, readings))) > 1 for readings in by_language)


def same_number(first: str, second: str) -> bool:
    """Compare the last number of each. A text with no digits is a text: "no one knows" is not 1."""
    one, other = last_number(first), last_number(second)
    return same_text(first, second) if one is None or other is None else one == other


def contains(text: str, answer: str) -> bool:
    """Whether the answer's words stand together in the text, as Belgium does in "in Belgium"."""
    return f" {normalized(answer)} " in f" {normalized(text)} "
