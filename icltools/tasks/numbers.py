"""Numbers as people and models write them. A number is read whole, or not at all."""

import unicodedata
from fractions import Fraction

import regex

LONGEST = 200
"""A number of more characters is not read, which bounds the time that it takes."""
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
