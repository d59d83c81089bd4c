"""An answer that the model writes: compared as text or as a number, or by BLEU."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import regex

from icltools.errors import RecordError, UserError, choose
from icltools.records.row import REASONING, Row
from icltools.records.rules import rules
from icltools.records.text import NUMBER, canonical
from icltools.tasks.kinds.base import AnswerKind
from icltools.tasks.template import Template

FIGURE = regex.compile(
    r"((?<![\w)])[-−])?[$€£]?((?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)(?:/(0*[1-9]\d*))?",
    regex.ASCII,
)
AMOUNT = regex.compile(
    r"(?i)\b(double[ds]?|triple[ds]?|thrice|halves|quarters?|couple|pairs?|percent|last|(four|fif|six|seven|eigh|nin|ten)ths?|thirds)\b"
)
MOST_WRONG = 3
PATTERN_SECONDS = 1


def normalized(text: str) -> str:
    """Without case, punctuation and articles, as in SQuAD. A number keeps its sign and its point."""
    text = regex.sub(r"(?<=\d),(?=\d{3})", "", canonical(text).casefold())
    words = regex.sub(r"(?:(?<!\w)-|[./:])(?=\d)(*SKIP)(*FAIL)|(?!#)\p{P}", "", text).split()
    return " ".join([word for word in words if word not in ("a", "an", "the")] or words) or text.strip()


def last_number(text: str) -> Fraction | None:
    if not (found := FIGURE.findall(text)):
        return None
    sign, digits, below = found[-1]
    return Fraction(digits.replace(",", "")[:999]) / int(below[:999] or 1) * (-1 if sign else 1)


METRICS: dict[str, Callable[[str], object]] = {"exact": normalized, "number": last_number, "bleu": str}


class FreeText(AnswerKind):
    key, needs, slot = "target", "generation", REASONING
    task_keys = ("metric", "pattern", "stop", "max_new_tokens")

    def __init__(self, definition: Mapping[str, Any]) -> None:
        name = definition.get("metric", "exact")
        self.compared, self.metric = (
            choose("`metric`", name, METRICS),
            "bleu" if name == "bleu" else "accuracy",
        )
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
        if not answers or not all(isinstance(each, str) for each in (*answers, reasoning)):
            several = ", or a list of them, and `reasoning` a string" * (self.metric != "bleu")
            raise RecordError(f"`target` must be a string{several}; put it in quotes")
        if wrong := [each for each in answers if self.compared(each) is None]:
            raise RecordError(f'the answer {wrong[0]!r} has no number; for texts, use metric = "exact"')
        return replace(row, label=answers[0], others=tuple(answers[1:]), reasoning=reasoning)

    def is_answer(self, value: object, row: Row) -> bool:
        return isinstance(value, str)

    def wrong_answers(self, row: Row, beside: Sequence[Row]) -> list[str]:
        """The nearest other rows' answers, which look like real ones."""
        spare = [each.label for each in reversed(beside)] or ["unknown"]
        if isinstance(number := self.compared(row.label), Fraction):
            spare = [str(int(number) + 1), *(each.label for each in reversed(beside))]
        wrong = [each for each in dict.fromkeys(spare) if not self.is_right(each, row)]
        return wrong[:MOST_WRONG] or ["none" if self.is_right("unknown", row) else "unknown"]

    def read(self, reply: str) -> str | None:
        """The pattern's last match, or of that its first group. With no match, there is no answer."""
        try:
            found = list(self.pattern.finditer(reply, timeout=PATTERN_SECONDS)) if self.pattern else None
        except TimeoutError:
            raise RecordError("the task's `pattern` takes too long on this reply; simplify it") from None
        if not found:
            return None if self.pattern else reply
        return next((each for each in found[-1].groups() if each is not None), found[-1][0]).strip()

    def same(self, prediction: str | None, answer: str) -> bool:
        if prediction is None:
            return False
        ours = self.compared(prediction)
        return normalized(prediction) == normalized(answer) if ours is None else ours == self.compared(answer)

    def protects(self, row: Row, word: str) -> bool:
        """A number, a word of the answer, or a name: any word with a capital, or between two such."""
        inside = rf"\p{{Lu}}\S* (?:\p{{Ll}}{{1,3}} )?{regex.escape(word)} (?:\p{{Ll}}{{1,3}} )?\p{{Lu}}"
        return bool(
            word != word.lower()
            or NUMBER.search(word)
            or AMOUNT.search(word)
            or (len(word) < 6 and regex.search(inside, row.text))
            or any(normalized(word) in normalized(answer).split() for answer in row.answers)
        )

    def rules(self, template: Template) -> dict[str, int]:
        return rules(stop_rule=self.metric == "bleu")
