"""How rows become a prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

from icltools.records.row import Row

LABEL = "{label}"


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

    @cached_property
    def _parts(self) -> tuple[str, str, str]:
        before, _, after = self.format.partition(LABEL)
        question = before.rstrip(" ")
        return question, before[len(question) :], after

    @cached_property
    def answers(self) -> tuple[str, ...]:
        """What may follow a prompt, one string a class."""
        return tuple(self._parts[1] + word for word in self.words.values())

    def question(self, row: Row) -> str:
        return self._parts[0].format_map(row.texts)

    def answer(self, row: Row) -> str:
        # A label that is no class stands as it is: a translation, or an attack's placeholder.
        _, space, after = self._parts
        return space + self.words.get(row.label, row.label) + after.format()

    def render(self, query: Row, demos: Sequence[Row] = ()) -> Prompt:
        turns = tuple((self.question(demo), self.answer(demo)) for demo in demos if not demo.anchor)
        return Prompt(self.instruction, turns, self.question(query), self.separator, self._parts[2].format())
