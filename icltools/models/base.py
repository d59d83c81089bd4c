"""What a back end is."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from icltools.core.declared import Option, declared
from icltools.core.errors import RecordError, UserError, log
from icltools.core.meter import Meter
from icltools.core.options import Options
from icltools.core.plugins import code_in_memory
from icltools.core.secrets import Secrets
from icltools.data.answers.reading import Reply as Reply
from icltools.data.tasks.template import Prompt

LEAST_LABEL_MASS = 0.01
MOST_REMEMBERED = 500_000


@dataclass(frozen=True)
class Question:
    prompt: Prompt
    answers: tuple[str, ...] = ()
    """The texts that may follow the prompt, each with any space before it."""
    distribution: bool = False
    """Whether the whole next-token distribution is wanted too."""
    labels: tuple[str, ...] = ()
    """The class that each answer stands for."""
    near: Prompt | None = None
    """If set, a rough answer will do. This prompt differs from the question's in one place."""


@dataclass(frozen=True)
class Scores:
    logprobs: Sequence[float]
    """Of each answer, summed over its tokens."""
    distribution: Any = None
    """Log-probabilities over the vocabulary, as a tensor in fp32 on the CPU."""
    tokens: int = 0
    """How many tokens were computed for it."""
    requests: int = 0


class Backend:
    """A model. A subclass defines whichever of `score`, `generate` and `length` it can."""

    name = ""
    """For the setup and the tables. Default: the class's."""
    distributions = False
    """Whether `score` gives a question's `distribution`, which kNN-ICL needs."""
    scores_any_text = True
    """Whether `score` takes any continuation, and not only a task's labels."""
    window: int | None = None
    """The most tokens in a prompt."""
    capacity = math.inf
    """How many tokens its cache holds."""
    engine: str | None = None
    secrets = Secrets()
    """What no record may repeat of its replies."""
    _is_deterministic = False
    _memory: dict[int, "Scores"] | None = None
    _meter: Meter | None = None
    _warned = False
    _made_with = ""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        backend = super().__new__(cls)
        backend._made_with = code_in_memory(
            (args, kwargs)
        )  # so that two differently made ones are never mixed
        return backend

    def score(self, questions: Sequence[Question]) -> Sequence[Scores]:
        raise NotImplementedError

    def generate(self, prompts: Sequence[Prompt]) -> Sequence[Reply]:
        """The greedy continuation of each prompt, of at most its `limit` tokens. `prompt.cut` ends it."""
        raise NotImplementedError

    def length(self, question: Question) -> int:
        """The tokens of the prompt and its longest answer."""
        raise NotImplementedError

    def keep_replies(self, path: Path | None) -> None:
        """For a back end whose answers cost money: store them there, for a resumed run. None ends that."""

    def _count_with(self, meter: Meter) -> None:
        """Count each prompt as a request. A back end that sends real requests counts those instead."""
        self._meter = meter

    def _remember(self, is_on: bool) -> None:
        """While this is on, a model that always answers alike is never asked one question twice."""
        self._memory = {} if is_on and self._is_deterministic else None

    def _replies_to(self, prompts: Sequence[Prompt]) -> list[Reply]:
        """`generate`, counted and checked."""
        if self._meter:
            self._meter.take(len(prompts))
        replies = list(self.generate(prompts))
        if len(replies) != len(prompts) or not all(isinstance(reply, Reply) for reply in replies):
            raise UserError(f"{type(self).__name__}.generate must give one Reply for each prompt")
        return replies

    def can(self, ability: str) -> bool:
        if ability == "distributions":
            return self.distributions
        method = {"probabilities": "score", "generation": "generate", "tokens": "length"}[ability]
        return getattr(type(self), method) is not getattr(Backend, method)

    def require(self, ability: str, who: str) -> None:
        if not self.can(ability):
            hint = "; give --answers text" if ability == "probabilities" and self.can("generation") else ""
            raise UserError(
                f"{who} needs a back end with {ability}, and {type(self).__name__} has none{hint}"
            )

    def answer(self, questions: Sequence[Question]) -> list[Scores]:
        """`score`, asked once for each different question, and checked."""
        memory = self._memory
        if memory is None or any(question.distribution for question in questions):
            return self._answer_anew(questions)
        if len(memory) > MOST_REMEMBERED:
            memory.clear()
        keys = list(map(hash, questions))
        new = {key: question for key, question in zip(keys, questions, strict=True) if key not in memory}
        fresh = dict(zip(new, self._answer_anew(list(new.values())) if new else (), strict=True))
        memory.update({key: Scores(scores.logprobs) for key, scores in fresh.items()})
        return [fresh.pop(key, memory[key]) for key in keys]

    def _answer_anew(self, questions: Sequence[Question]) -> list[Scores]:
        distinct = list(dict.fromkeys(questions))
        if self._meter:
            self._meter.take(len(distinct))
        scores = list(self.score(distinct) or ())
        sizes = [
            len(e.logprobs) if isinstance(e, Scores) and not isinstance(e.logprobs, Mapping) else None
            for e in scores
        ]
        if sizes != [len(question.answers) for question in distinct]:
            raise UserError(
                f"{type(self).__name__}.score must give one Scores for each question, "
                "with a list that has a log-probability for each of its answers"
            )
        labels = not any(question.prompt.open_ended for question in distinct)
        self._check_numbers([score.logprobs for score in scores if len(score.logprobs)], labels)
        results, answers = dict(zip(distinct, scores, strict=True)), []
        for question in questions:
            answers.append(results[question])
            results[question] = replace(results[question], tokens=0, requests=0)  # a repeat is free
        return answers

    def _check_numbers(self, rows: Sequence[Sequence[float]], are_labels: bool) -> None:
        if any(any(map(math.isnan, row)) or math.isinf(max(row)) for row in rows):
            raise RecordError(
                "the model's output is not a finite number; for a local model, try --dtype fp32"
            )
        if any(max(row) > 1e-3 for row in rows):
            raise UserError(
                f"{type(self).__name__}.score gave a number above 0; take the log of each probability"
            )
        most = max((sum(map(math.exp, row)) for row in rows), default=1)
        if are_labels and most < LEAST_LABEL_MASS and not self._warned:
            self._warned = True
            log.warning(
                "the label words get at most %.2g of the model's probability, so its predictions may mean "
                "little; check the template, and whether the model needs --chat",
                most,
            )


Concurrency = Annotated[
    int | None, Option("Requests at a time. Default: 4, or 1 for a function.", ge=1, recorded=False)
]
Refusal = Annotated[
    Sequence[str] | None,
    Option(
        "What stands for a refusal: an application's answer, or an error's status, code or type. Repeatable."
    ),
]
RequestTimeout = Annotated[
    float | None,
    Option("Seconds for a whole request. Default: 60 for --app URL, else 300.", ge=0.001, recorded=False),
]
Chat = Annotated[bool, Option("Use the chat template, with the demos as turns.")]
SystemMessage = Annotated[str | None, Option("System message, with --chat.")]


class ModelOptions(Options):
    """Those of every back end."""

    model: Annotated[
        str | Any,
        Option(
            "Hub id, folder, FILE.py:NAME or a served name. Default: the records' last, else ICL_MODEL.",
            recorded=False,
        ),
    ]
    calibrate: Annotated[bool, Option("Divide by the answer to content-free input.")] = False
    answers: Annotated[
        Literal["probs", "text"] | None,
        Option("probs (the default), or text to read the label from a reply."),
    ] = None
    reply: Annotated[str | None, Option("Where a JSON reply has its answer, as JMESPath: result.team")] = None
    drop_demos: Annotated[bool | None, Option("Drop the first demos of a prompt that is too long.")] = None
    device: Annotated[
        str | None, Option("cpu, cuda, cuda:N or mps. Default: ICL_DEVICE, else the best.", recorded=False)
    ] = None

    @classmethod
    def accepts(cls, given: Mapping[str, Any]) -> bool:
        """Whether this back end is the one for these options."""
        raise NotImplementedError

    @classmethod
    def inherited(cls, last: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """What carries over from the record's last stage that had a model."""
        kept = {
            name: last[name]
            for name, declaration in declared(cls).items()
            if declaration.option.recorded and name in last
        }
        return kept if given.get("chat", last.get("chat")) else {**kept, "system": None}


@dataclass(frozen=True)
class Source:
    """A model that is named, and not yet loaded."""

    load: Callable[[], Backend]
    settings: Mapping[str, Any]
    """What the setup says of it beside its options: its name as `model`, its revision, and the like."""
    run: Mapping[str, Any]
    """Facts that change no result."""
    screens: bool = False
    """Whether it has a cheap way to a rough answer."""
