"""How rows become a prompt, and the same template written a little differently."""

import re
import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import pairwise, product
from typing import Any

import regex

from icltools.core.errors import UserError
from icltools.data.row import CHOICES, REASONING, Row

OPENING = regex.compile(r"\s*(?:<(?:think|thinking|reasoning)>|\[THINK\]|<\|channel>thought)")
CLOSING = regex.compile(r"</(?:think|thinking|reasoning)>|\[/THINK\]|<channel\|>")


def is_thinking(text: str) -> bool:
    """Whether the text opens a thought, and has not closed it."""
    return bool(OPENING.match(text)) and not CLOSING.search(text)


def after_thought(text: str) -> str:
    """What follows the reasoning. Its opening mark may be missing, since some templates write that."""
    pieces = CLOSING.split(text, maxsplit=1)
    return pieces[1].lstrip() if len(pieces) > 1 else text


LABEL = "{label}"
MAX_NEW_TOKENS = 128


@lru_cache(maxsize=256)
def overlap(answers: tuple[str, ...]) -> bool:
    """Whether one answer begins another, as `order` does `order_status`. Alone, it would always win."""
    return any(longer.startswith(shorter) for shorter, longer in pairwise(sorted(answers)))


@dataclass(frozen=True)
class Prompt:
    """A prompt in parts, which a chat model gets as turns. Answers keep the space that precedes them."""

    instruction: str
    turns: tuple[tuple[str, str], ...]
    question: str
    separator: str
    closing: str = ""
    """What the format puts after an answer."""
    stops: tuple[str, ...] = ("\n",)
    """A written answer ends before the first of these."""
    limit: int = MAX_NEW_TOKENS
    """The most tokens that it may have."""
    open_ended: bool = False
    """Whether its answers are any texts, which are scored as they stand even if one begins another."""
    opening: str = ""
    """The template's words at the start of each question, such as `Review:`."""
    reply_start: str = ""
    """The end of each question that belongs to the reply in a chat, such as the start of a JSON object."""
    repeat: int = 0
    """Above 0 it is asked again, to see whether the answer holds. No earlier answer may stand in for it."""

    def ends(self, answers: Sequence[str]) -> bool:
        """Whether these answers are scored with what ends them."""
        return not self.open_ended and overlap(tuple(answers))

    def messages(self, system: str | None, *more: str) -> list[dict[str, str]]:
        """As a chat model takes it. `more` are further turns."""
        turns = [
            {"role": ("user", "assistant")[i % 2], "content": text}
            for i, text in enumerate([*self.contents, *more])
        ]
        return [{"role": "system", "content": system}, *turns] if system else turns

    def cut(self, reply: str) -> str:
        """A continuation of the prompt, after any reasoning and up to its first stop."""
        if is_thinking(reply):
            return reply.strip()
        return _before(self._answer_part(reply), self.stops)

    def has_stopped(self, reply: str) -> bool:
        """Whether a continuation that is being written has reached a stop."""
        return not is_thinking(reply) and any(stop in self._answer_part(reply) for stop in self.stops)

    def cut_message(self, message: str) -> str:
        """A chat's reply, up to where it makes up the next question. A line break does not end it."""
        own_stops = [stop for stop in self.stops if stop.strip() not in ("", self.opening)]
        if self.opening:
            own_stops.append("\n" + self.opening)
        return _before(message, own_stops)

    def is_continued_by(self, text: str) -> bool:
        """Whether a text may be a base model's, which goes on to another question."""
        return "\n" + self.opening in after_thought(text) if self.opening else self.open_ended

    def _answer_part(self, reply: str) -> str:
        return after_thought(reply) if OPENING.match(reply) else reply

    @property
    def context(self) -> str:
        parts = [self.instruction] if self.instruction else []
        parts += [question + answer for question, answer in self.turns]
        return "".join(part + self.separator for part in parts)

    @property
    def text(self) -> str:
        return self.context + self.question

    @property
    def contents(self) -> list[str]:
        """As a conversation: in turn what the user says, and what the assistant replies."""
        contents = []
        for question, answer in self.turns:
            contents += [self._asked(question), (self.reply_start + answer).strip()]
        contents.append(self._asked(self.question))
        if self.instruction:
            contents[0] = self.instruction + self.separator + contents[0]
        return contents

    def _asked(self, question: str) -> str:
        return question.removesuffix(self.reply_start).rstrip() if self.reply_start else question


def _before(text: str, stops: Sequence[str]) -> str:
    end = min((text.find(stop) for stop in stops if stop in text), default=None)
    return text[:end].strip()


@dataclass(frozen=True)
class Template:
    name: str
    format: str
    words: Mapping[str, str]
    """The word for each class, in the order of the task's classes."""
    instruction: str = ""
    separator: str = "\n\n"
    normalize: bool = False
    """Whether a choice's log-probability is divided by its length in characters."""
    slot: str | None = None
    """The answer kind's own: `choices` or `reasoning`."""
    stops: tuple[str, ...] = ("\n",)
    limit: int = MAX_NEW_TOKENS
    reply_start: str = ""
    """The words before the label at which a chat model's reply begins."""
    variant: Mapping[str, str] | None = None
    """How it differs from the task's template of this name, if it does."""

    @cached_property
    def literals(self) -> list[str]:
        """The template's own words in a question: before each field, and after the last."""
        literals = [""]
        for literal, slot, _, _ in string.Formatter().parse(self._parts[0]):
            literals[-1] += literal
            if slot is not None:
                literals.append("")
        return literals

    @cached_property
    def closing(self) -> str:
        return self._parts[3].format()

    @cached_property
    def _parts(self) -> tuple[str, str, str, str]:
        """The question, the space after it, what leads from any reasoning to the answer, and the rest."""
        before, _, after = self.format.partition(LABEL)
        before, _, lead = before.partition(f"{{{REASONING}}}") if self.slot == REASONING else (before, "", "")
        question = before.rstrip(" ")
        return question, before[len(question) :], lead, after

    @cached_property
    def answers(self) -> tuple[str, ...]:
        """What may follow a prompt, one string a class."""
        return tuple(map(self.spoken, self.words.values()))

    @cached_property
    def lettered(self) -> bool:
        return self.slot == CHOICES and f"{{{CHOICES}}}" in self.format

    def spoken(self, answer: str, reasoning: str = "") -> str:
        """An answer as it follows the question."""
        _, space, lead, _ = self._parts
        return space + (reasoning + lead.format() if reasoning and lead else lead.format().lstrip()) + answer

    def question(self, row: Row) -> str:
        if not self.lettered:
            return self._parts[0].format_map(row.texts)
        listed = "\n".join(f"{name}. {text}" for name, text in row.choices.items())
        return self._parts[0].format_map({**row.texts, CHOICES: listed})

    def answer(self, row: Row) -> str:
        # A label that is no class or choice stands as it is: a free answer, or an attack's placeholder.
        words = row.choices if self.slot == CHOICES and not self.lettered else self.words
        return self.spoken(words.get(row.label, row.label), row.reasoning) + self.closing

    def render(self, query: Row, demos: Sequence[Row] = (), repeat: int = 0) -> Prompt:
        turns = tuple((self.question(demo), self.answer(demo)) for demo in demos if not demo.anchor)
        return Prompt(
            self.instruction,
            turns,
            self.question(query),
            self.separator,
            self.closing,
            self.stops,
            self.limit,
            open_ended=not (self.words or self.lettered),
            opening=self.literals[0].strip(),
            reply_start=self.reply_start.rstrip(" "),
            repeat=repeat,
        )


Variant = Mapping[str, str]
"""What stands for each `colon`, `line` break and `separator`, and the `case` of the template's words."""

COLONS = (": ", " : ", ":: ", " - ", " = ", ":\n")
LINES = ("\n", " ", " || ", "; ", " \n")
SEPARATORS = ("\n\n\n", "\n\n---\n\n", "\n\n###\n\n")
CASES: dict[str, Callable[[str], str]] = {"same": str, "upper": str.upper, "lower": str.lower}
USUAL = {"colon": ": ", "line": "\n", "case": "same"}


def varied(template: Template, variant: Any) -> Template:
    is_well_formed = isinstance(variant, Mapping) and all(
        isinstance(value, str) for value in variant.values()
    )
    if not is_well_formed or variant.keys() != {*USUAL, "separator"} or variant["case"] not in CASES:
        raise UserError("`template_variant` is not what icl writes; move your own value under `meta`")
    text = ""
    for literal, slot, _, _ in string.Formatter().parse(template.format):
        words = re.sub(r": |\n", lambda mark: variant["colon" if mark[0] == ": " else "line"], literal)
        text += CASES[variant["case"]](words).replace("{", "{{").replace("}", "}}")
        if slot is not None:
            text += f"{{{slot}}}"
    return replace(template, format=text, separator=variant["separator"], variant=dict(variant))


def variants_of(template: Template) -> list[Variant]:
    """All that give another prompt. A template in JSON would be spoilt by any change but the separator's."""
    return _variants(template.format, template.separator)


@cache
def _variants(format: str, separator: str) -> list[Variant]:
    template = Template("", format, {}, separator=separator)
    choices = [[USUAL[name]] for name in USUAL] if "{{" in format else [COLONS, LINES, CASES]
    by_prompt: dict[tuple[str, str], Variant] = {}
    for colon, line, case, between in product(*choices, [separator, *SEPARATORS]):
        variant = {"colon": colon, "line": line, "case": case, "separator": between}
        by_prompt.setdefault((varied(template, variant).format, between), variant)
    by_prompt.pop((format, separator), None)
    return list(by_prompt.values())
