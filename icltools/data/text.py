"""What a character and a word are, in any script, and when two texts are the same."""

import re
import unicodedata
from collections.abc import Iterator

import regex

CHARACTER = regex.compile(r"\X")
"""A letter with its marks, or whatever else a reader takes for one character."""

_MARKUP = r"""
    (?:<|&lt;) /? [a-z][a-z0-9:-]* (?: \s[^<>=]{0,200}=[^<>]{0,2000}? )? \s*/? (?:>|&gt;)   # a tag
  | &[a-z]{2,8}\d?; | &?\#(?:\d+|x[0-9a-f]+); | (?:quot|nbsp);   # an entity; AG News drops the ampersand
  | -[lr][rsc]b-                                               # a Penn Treebank bracket
  | (?:(?:https?|ftp)://|www\.) [^\s<>"]+ | [a-z0-9._+-]{1,64}@[a-z0-9-]+(?:\.[a-z0-9-]+)+
"""
_LETTERS = r"(?:(?=[\p{L}\p{N}_])\X)+"

WORD = regex.compile(
    rf"(?:{_MARKUP})[\p{{M}}\u200c\u200d]*(*SKIP)(*FAIL) | {_LETTERS}(?:['’-]{_LETTERS})* | \X(*SKIP)(*FAIL)",
    regex.VERBOSE | regex.IGNORECASE,
)
"""Whole characters, so never a letter without its marks. Markup and addresses are passed over."""
UNSPACED = regex.compile(r"(?=[\p{Line_Break=ID}\p{Line_Break=CJ}\p{Line_Break=SA}])\X")
"""A character of a script that has no spaces between its words, such as Chinese or Thai."""
_PIECE = regex.compile(rf"{UNSPACED.pattern}|(?!['’-])(?:(?!['’-]?{UNSPACED.pattern})\X)+")


def words_in(text: str) -> Iterator[tuple[int, str]]:
    """Each word after its place. Where no space shows a word's end, each character counts as one."""
    for word in WORD.finditer(text):
        yield from ((word.start() + piece.start(), piece[0]) for piece in _PIECE.finditer(word[0]))


def canonical(text: str) -> str:
    """One spelling for all that Unicode calls canonically equal."""
    return unicodedata.normalize("NFC", text)


def letters_of(text: str) -> str:
    """The letters and digits with their marks, in one case and one spelling."""
    folded = canonical(unicodedata.normalize("NFD", text).casefold())
    return "".join(regex.findall(r"(?:[\p{L}\p{N}]\p{M}*)+", folded))


def plain(name: str) -> str:
    """Equal for names that differ in letter case, spaces, hyphens and underscores, but not in a minus."""
    unhyphenated = re.sub(r"(?<=[^\W_])-+(?=[^\W_])|(?<=\s)-+(?=\s)", " ", canonical(name))
    return re.sub(r"[\s_]+", " ", unhyphenated).strip().casefold() or name.strip()
