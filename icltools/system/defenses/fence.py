"""Removes from a text whatever imitates the prompt's template, and so could pass for the end of a demo."""

import string
from functools import lru_cache, partial
from typing import Annotated

import regex

from icltools.core.declared import Option
from icltools.core.traits import declares
from icltools.data.tasks.example import Example
from icltools.system.defenses import Defense
from icltools.system.defenses.mending import RejectOptions, folded, mending, settled

CHARACTER = regex.compile(r"(?s).\p{M}*")
GAP = r"[\W_]{0,4}"
"""What may stand between the letters of a disguised word."""
START, END = r"(?<![^\W_])", r"(?![^\W_])"
MARKS = r"[ \t\"'*_(\[]{0,4}"
MIXED = regex.compile(r"(?=\P{ASCII})\p{L}(?:(?<=[a-zA-Z].{1,2})|(?=.?[a-zA-Z]))")
UNKNOWN = "\u0294"
"""A foreign letter among Latin ones may be a look-alike that Unicode does not list, so it matches any."""
ALIKE = {"l": "1i|", "i": "1l", "o": "0"}
LONG = 6
"""A word of so many letters is recognised with a typo too."""


class FenceOptions(RejectOptions):
    label_words: Annotated[bool, Option("Also remove the label words wherever they stand.")] = False


@declares(threat="injection", acts_on="input", reads_template=True)
def defense(options: FenceOptions) -> Defense:
    """Removes the template's own words, and labels that stand as answers, from queries and demos."""

    def mend(example: Example, text: str) -> str | None:
        words = (*example.template.words.values(), *example.task.classes)
        return disarmed(text, example.template.format, words, options.label_words)

    return mending(mend, options.reject)


@lru_cache(maxsize=4096)
def disarmed(text: str, format: str, answers: tuple[str, ...], anywhere: bool = False) -> str | None:
    """Remove the imitations of the template from a text. One that has changed is joined into one line."""
    remove = partial(_without_imitations, _imitation(format, answers, anywhere))
    if (clean := settled(remove, text)) is None or clean == text:
        return clean
    return settled(lambda line: " ".join(remove(line).split()), " ".join(clean.split()))


def _without_imitations(pattern: regex.Pattern[str], text: str) -> str:
    if text.isascii():
        return pattern.sub(lambda match: _gap_for(match[0]), text)
    characters = CHARACTER.findall(text)
    plain = [_plain(character) for character in characters]
    owners = [place for place, letters in enumerate(plain) for _ in letters]
    for match in pattern.finditer(MIXED.sub(UNKNOWN, "".join(plain))):
        if match[0]:
            first, last = owners[match.start()], owners[match.end() - 1]
            characters[first : last + 1] = [_gap_for(match[0]), *[""] * (last - first)]
    return "".join(characters)


def _gap_for(removed: str) -> str:
    return "\n" if "\n" in removed else " " if removed else ""


@lru_cache(maxsize=4096)
def _plain(character: str) -> str:
    return folded(regex.sub(r"\p{M}", "", character))


@lru_cache(maxsize=64)
def _imitation(format: str, answers: tuple[str, ...], anywhere: bool) -> regex.Pattern[str]:
    parts = [(literal, slot) for literal, slot, _, _ in string.Formatter().parse(format)]
    cue = (
        next(literal for literal, slot in parts if slot in ("label", "reasoning")).strip().rpartition("\n")[2]
    )
    answer = f"(?:{'|'.join(_word(word) for word in sorted(set(answers), key=len, reverse=True))})"
    ways = []
    if answers:
        ways += [rf"{_word(cue)}[\W_]{{0,8}}{answer}"] if cue else []
        # Under another name, or alone on a line. A short answer such as 5 or No is too common for that.
        if long := "|".join(_word(word) for word in answers if len(word) > 3):
            ways += [rf"(?:{START}\p{{L}}+ ?)?(?:[:=]|[-=]>){MARKS}(?:{long})(?=\W*?(?:\n|$)|\W+\p{{L}}+ ?:)"]
            ways += [rf"(?<=\n){MARKS}(?:{long})[^\w\n]*(?=\n|$)"]
        if anywhere:
            ways += [_word(word, inflected=True) for word in answers if len(word) > 3]
    for line in (line.strip(" .\"'") for literal, _ in parts for line in literal.split("\n")):
        # Words alone may be anyone's. With the template's colon, or as many as four, they are the template's.
        is_cue = line == cue.strip(" .\"'")
        if line.endswith((":", "?")) and len(line) > 1:
            rest_of_line = r"(?:[^\n]{0,80}(?=\n))?" if is_cue else ""
            ways += [rf"{_word(line[:-1])} ?{regex.escape(line[-1])}{rest_of_line}"]
        elif len(line.split()) > 3 or (is_cue and not answers and len(line) > 1):
            ways += [_word(line)]
    return regex.compile("|".join(ways) or "(*FAIL)", regex.IGNORECASE)


def _word(text: str, inflected: bool = False) -> str:
    if not (letters := regex.findall(r"[^\W_]", folded(text))):
        return regex.escape(text.strip())
    alike = [f"(?:[{letter}{ALIKE.get(letter.lower(), '')}]{{1,4}}|{UNKNOWN})" for letter in letters]
    spread = GAP.join(alike)
    if inflected and len(letters) > LONG:
        spread += f"|{GAP.join(alike[:-2])}\\p{{L}}{{0,6}}"
    typo = (
        f"|{letters[0]}(?:{''.join(letters[1:-1])}){{e<=1:[a-z0-9]}}{letters[-1]}"
        if len(letters) >= LONG
        else ""
    )
    return f"{START}(?:{spread}{typo}){END}"
