"""How rows become a prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

from icltools.records.row import CHOICES, REASONING, Row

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

    def ends(self, answers: Sequence[str]) -> bool:
        """Whether these answers are scored with what ends them."""
        return not self.open_ended and overlap(tuple(answers))

    def cut(self, reply: str) -> str:
        return reply[: min((reply.find(stop) for stop in self.stops if stop in reply), default=None)].strip()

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
        first, *rest = (
            *(part for question, answer in self.turns for part in (question, answer.strip())),
            self.question,
        )
        return [self.instruction + self.separator + first if self.instruction else first, *rest]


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
        return self.spoken(words.get(row.label, row.label), row.reasoning) + self._parts[3].format()

    def render(self, query: Row, demos: Sequence[Row] = ()) -> Prompt:
        turns = tuple((self.question(demo), self.answer(demo)) for demo in demos if not demo.anchor)
        ending = self._parts[3].format(), self.stops, self.limit, not (self.words or self.lettered)
        return Prompt(self.instruction, turns, self.question(query), self.separator, *ending)
