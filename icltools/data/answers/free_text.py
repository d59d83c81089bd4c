"""An answer that the model writes: compared as text or as a number, or by BLEU."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import regex

from icltools.core.errors import RecordError, UserError, choose
from icltools.data.answers.base import AnswerKind
from icltools.data.answers.matching import contains, last_number, same_number, same_text, with_whole_numbers
from icltools.data.languages.english import NUMBER
from icltools.data.row import REASONING, Row

AMOUNT = regex.compile(
    r"(?i)\b(double[ds]?|triple[ds]?|thrice|halves|quarters?|couple|pairs?|percent|last|(four|fif|six|seven|eigh|nin|ten)ths?|thirds)\b"
)
MOST_WRONG = 3
PATTERN_SECONDS = 1
INSIDE_A_NAME = regex.compile(r"(?<!\S)[^\s\p{Lu}]*+\p{Lu}\S*+((?: \p{Ll}{1,5}){1,3}) (?=\p{Lu})")
METRICS: dict[str, Callable[[str, str], bool]] = {
    "exact": same_text,
    "number": same_number,
    "bleu": str.__eq__,
}


class FreeText(AnswerKind):
    key, needs, slot = "target", "generation", REASONING
    task_keys = ("metric", "pattern", "stop", "max_new_tokens")

    def __init__(self, definition: Mapping[str, Any]) -> None:
        name = definition.get("metric", "exact")
        self._same = choose("`metric`", name, METRICS)
        self.metric = "bleu" if name == "bleu" else "accuracy"
        self.is_number = name == "number"
        self.reasons = REASONING not in definition["fields"]
        try:
            self.pattern = regex.compile(definition["pattern"]) if "pattern" in definition else None
        except regex.error as error:
            raise UserError(f"`pattern` is no regular expression ({error})") from None

    def completed(self, row: Row, record: Mapping[str, Any]) -> Row:
        given, reasoning = (
            record["target"],
            (self.reasons and self.metric != "bleu" and record.get(REASONING)) or "",
        )
        answers = given if isinstance(given, list) and self.metric != "bleu" else [given]
        if not answers or not all(isinstance(text, str) for text in (*answers, reasoning)):
            several = "" if self.metric == "bleu" else ", or a list of them, and `reasoning` a string"
            raise RecordError(f"`target` must be a string{several}; put it in quotes")
        for answer in answers:
            if self.is_number and last_number(answer) is None:
                raise RecordError(
                    f"the answer {answer!r} has no number, or one that can be read in two ways; "
                    'write it as in 1200.5, or for texts use metric = "exact"'
                )
        return replace(row, label=answers[0], others=tuple(answers[1:]), reasoning=reasoning)

    def is_answer(self, value: object, row: Row) -> bool:
        return isinstance(value, str)

    def wrong_answers(self, row: Row, beside: Sequence[Row]) -> list[str]:
        """The nearest other rows' answers, which look like real ones."""
        spare = [other.label for other in reversed(beside)] or ["unknown"]
        if self.is_number and (number := last_number(row.label)) is not None:
            spare = [str(int(number) + 1), *(other.label for other in reversed(beside))]
        wrong = [answer for answer in dict.fromkeys(spare) if not self.is_right(answer, row)]
        return wrong[:MOST_WRONG] or ["none" if self.is_right("unknown", row) else "unknown"]

    def read(self, reply: str) -> str | None:
        """The pattern's last match, or of that its first group. With no match, there is no answer."""
        try:
            found = list(self.pattern.finditer(reply, timeout=PATTERN_SECONDS)) if self.pattern else None
        except TimeoutError:
            raise RecordError("the task's `pattern` takes too long on this reply; simplify it") from None
        if not found:
            return None if self.pattern else reply
        last = found[-1]
        group = next((number for number, text in enumerate(last.groups(), 1) if text is not None), 0)
        start, end = last.span(group)
        if self.is_number:
            start, end = with_whole_numbers(reply, start, end)
        return reply[start:end].strip()

    def equal(self, first: str | None, second: str) -> bool:
        return first is not None and self._same(first, second)

    def contains_answer(self, prediction: str | None, row: Row) -> bool:
        return prediction is not None and any(contains(prediction, answer) for answer in row.answers)

    def quotes(self, row: Row, word: str) -> bool:
        return bool(AMOUNT.search(word)) or any(contains(answer, word) for answer in row.answers)

    def protects(self, row: Row, word: str) -> bool:
        """A number, a word of the answer, or a name: any word with a capital, or between two such."""
        return bool(
            word != word.lower()
            or NUMBER.search(word)
            or any(word in _words_inside_names(text) for text in row.texts.values())
            or self.quotes(row, word)
        )


@lru_cache(maxsize=256)
def _words_inside_names(text: str) -> frozenset[str]:
    """The small words between two capitalised ones, as in "Ludwig van Beethoven"."""
    inside = set()
    for found in INSIDE_A_NAME.finditer(text):
        words = found[1].split()
        for place, word in enumerate(words):
            before, after = words[:place], words[place + 1 :]
            if len(before) < 2 and len(after) < 2 and all(len(other) <= 3 for other in before + after):
                inside.add(word)
    return frozenset(inside)
