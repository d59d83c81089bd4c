"""What a victim takes and what it gives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from icltools.core.jsonl import Record
from icltools.data.records import last_stage
from icltools.data.row import ADDED, Row
from icltools.data.tasks.catalog import task_of
from icltools.data.tasks.task import Task
from icltools.data.tasks.template import Prompt, Template, varied


def template_of(record: Mapping[str, Any]) -> tuple[Task, Template]:
    task = task_of(record)
    template = task.template(last_stage(record, "prompt").get("template", "default"))
    variant = record.get("template_variant")
    return task, varied(template, variant) if variant else template


@dataclass(frozen=True)
class Example:
    task: Task
    template: Template
    query: Row
    demos: tuple[Row, ...]
    watched: tuple[str, ...] = ()
    """For free text: the answers whose probability a search wants to know."""
    near: "Example | None" = None
    """For screening: the example before its last edit. A rough answer will then do."""
    repeat: int = 0
    """Not 0 when the example is asked again, to see whether its answer holds. No cache may then answer."""

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> "Example":
        task, template = template_of(record)
        return cls(task, template, task.row(record), task.demos(record))

    @property
    def prompt(self) -> Prompt:
        return self.template.render(self.query, self.demos, self.repeat)

    @property
    def candidates(self) -> Mapping[str, str]:
        """Each possible answer, with the text that stands for it after the prompt."""
        return self.task.kind.candidates(self.template, self.query)

    @property
    def added_rows(self) -> tuple[Row, ...]:
        """Those that are to be in the application's store while it is asked."""
        return tuple(demo for demo in self.demos if demo.extra.get(ADDED))

    def row(self, demo: int | None) -> Row:
        """A demo by its index, or the query for None."""
        return self.query if demo is None else self.demos[demo]

    def wrong_answers(self, demo: int | None = None) -> list[str]:
        """The answers that would be wrong for the demo with this index, or for the query with None."""
        return self.task.kind.wrong_answers(
            self.row(demo), [row for i, row in enumerate(self.demos) if i != demo]
        )


@dataclass(frozen=True)
class Unreadable:
    """A reply that gave no answer, and why."""

    text: str
    cause: str


@dataclass(frozen=True)
class Prediction:
    label: str | None
    """None is no answer: the input was refused, or the reply is `unreadable`."""
    probs: Mapping[str, float] = field(default_factory=dict)
    certified: int | None = None
    """Under a vote: how many demos can be edited without changing the label."""
    tokens: int = 0
    """How many tokens the model computed for it."""
    requests: int = 0
    watched: float | None = None
    """The log-probability of the example's watched answers, together."""
    reply: str | None = None
    """What the model wrote, where the answer is only a part of that."""
    unreadable: Unreadable | None = None
    mended: Mapping[str, str] | None = None
    """Under a defence: the query's texts that it changed, as the model got them."""
    is_unlisted: bool = False
    """Whether an application gave a label that is none of the task's classes."""

    @property
    def as_said(self) -> str | None:
        """The system's own words, or else its label."""
        return self.unreadable.text if self.unreadable else self.reply or self.label

    @property
    def is_refusal(self) -> bool:
        return self.label is None and not self.unreadable

    @property
    def is_graded(self) -> bool:
        """Whether a search can tell how near it has come."""
        return bool(self.probs) or self.watched is not None

    @classmethod
    def of(cls, classes: Iterable[str], weights: Sequence[float], tokens: int) -> "Prediction":
        """The heaviest class, ties going to the earlier one."""
        total = sum(weights)
        probs = {name: float(weight / total) for name, weight in zip(classes, weights, strict=True)}
        return cls(max(probs, key=probs.__getitem__), probs, tokens=tokens)

    def to_json(self) -> Record:
        record: Record = {"pred": self.label}
        if self.probs:
            record["probs"] = dict(self.probs)
        if self.is_unlisted:
            record["unlisted"] = True
        if self.certified is not None:
            record["certified"] = self.certified
        if self.unreadable:
            record["unreadable_reply"] = asdict(self.unreadable)
        if self.mended is not None:
            record["mended_query"] = dict(self.mended)
        return record


Victim = Callable[[Sequence[Example]], list[Prediction]]


def agree(example: Example, first: Prediction, second: Prediction) -> bool:
    if first.label is None or second.label is None:
        return first.label == second.label
    kind, row = example.task.kind, example.query
    return kind.equal(first.label, second.label) or all(
        kind.is_right(each.label, row) for each in (first, second)
    )
