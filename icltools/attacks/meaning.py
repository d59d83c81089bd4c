"""The words that no English word can replace, if the text is to keep its meaning."""

from functools import lru_cache

import regex

from icltools.data.languages.english import ENGLISH, NUMBER
from icltools.data.languages.wordnet import in_dictionary
from icltools.data.row import Edit
from icltools.data.tasks.example import Example
from icltools.data.text import WORD

SENTENCE_END = regex.compile(r"(?r)(?:^|[.!?:\n])\W*\Z")


def may_replace(example: Example, word: str) -> bool:
    """Whether the word is no negation, no number and no name of an answer."""
    answers = " ".join([*example.task.classes, *example.template.words.values()]).casefold()
    parts = set(word.casefold().split("-"))
    is_an_answer = parts.intersection(regex.findall(r"[^\W_]+", answers))
    return not (NUMBER.search(word) or is_an_answer or any(map(ENGLISH.must_stay, parts)))


def must_stay(example: Example, site: Edit) -> bool:
    """Whether the site's word is a negation, a number or a name."""
    text = example.row(site.demo).texts[site.field]
    return not may_replace(example, site.old) or is_name(site.old, text, site.start)


def is_name(word: str, text: str, start: int) -> bool:
    """A guess, from a capital inside a sentence. Where capitals can't tell, a name is an unknown word."""
    if (word[0].isupper() or _has_no_capitals(text)) and not _is_known(word) and _is_english(text):
        return True
    opens_sentence = SENTENCE_END.search(text[max(start - 8, 0) : start])
    return word[0].isupper() and not opens_sentence and not _is_mostly_capitals(text)


def _is_known(word: str) -> bool:
    return all(map(in_dictionary, regex.split("['’]", word)[0].split("-")))


@lru_cache(maxsize=256)
def _has_no_capitals(text: str) -> bool:
    return text.islower()


@lru_cache(maxsize=256)
def _is_english(text: str) -> bool:
    words = WORD.findall(text)
    return len(list(filter(_is_known, words))) > len(words) / 2


@lru_cache(maxsize=256)
def _is_mostly_capitals(text: str) -> bool:
    """As in a headline, where a capital marks no name."""
    words = WORD.findall(text)
    return len([word for word in words if word[0].isupper()]) > len(words) / 2
