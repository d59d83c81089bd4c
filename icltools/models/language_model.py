"""A causal model as a function from prompts to the probabilities of their answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from icltools.errors import RecordError, log
from icltools.models.choice import build_engine
from icltools.models.engine import Request, Result
from icltools.models.loading import context_window, load_causal, load_tokenizer
from icltools.models.settings import ModelSettings
from icltools.models.tokens import Encoder
from icltools.tasks.template import Prompt

SAMPLE = "The ferry left at seven, and by the time the fog had lifted we could see the whole of the island."
LEAST_LABEL_MASS = 0.01
MAX_NEW_TOKENS = 128


@dataclass(frozen=True)
class Question:
    prompt: Prompt
    answers: tuple[str, ...] = ()
    distribution: bool = False


class LanguageModel:
    def __init__(self, model: Any, tokenizer: Any, settings: ModelSettings) -> None:
        self.encoder = Encoder(tokenizer, chat=settings.chat, system=settings.system)
        self.window = context_window(model)
        self.engine = build_engine(
            model,
            self.encoder.opening + self.encoder.encode(SAMPLE)[:32],
            plain=settings.engine == "plain",
            batch_tokens=settings.batch_tokens,
            cache_mb=settings.cache_mb,
        )
        listed = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
        self._stops = {tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])}
        self._warned = False

    @classmethod
    def load(cls, settings: ModelSettings) -> "LanguageModel":
        return cls(load_causal(settings), load_tokenizer(settings), settings)

    def request(self, question: Question) -> Request:
        return Request(*self.encoder.split(question.prompt, question.answers), question.distribution)

    def answer(self, questions: Sequence[Question]) -> list[Result]:
        distinct = list(dict.fromkeys(questions))
        results = dict(zip(distinct, self._run([self.request(each) for each in distinct]), strict=True))
        self._check_mass(list(results.values()))
        answers = []
        for question in questions:
            answers.append(result := results[question])
            results[question] = Result(result.logprobs, result.distribution, 0)  # a repeat cost nothing
        return answers

    def complete(self, prompts: Sequence[Prompt]) -> list[tuple[str, int]]:
        """The greedy continuation of each prompt up to the end of a line, and the tokens that it cost."""
        tokenizer = self.encoder.tokenizer
        contexts = [self.request(Question(prompt)).context for prompt in prompts]
        written: list[list[int]] = [[] for _ in prompts]
        costs = [0] * len(prompts)
        active = list(range(len(prompts)))
        while active:
            results = self._run([Request((*contexts[i], *written[i]), distribution=True) for i in active])
            for i, result in zip(list(active), results, strict=True):
                assert result.distribution is not None
                if (token := int(result.distribution.argmax())) not in self._stops:
                    written[i].append(token)
                costs[i] += result.tokens
                full = len(written[i]) == MAX_NEW_TOKENS or len(contexts[i]) + len(written[i]) == self.window
                if full or token in self._stops or "\n" in tokenizer.decode([token]):
                    active.remove(i)
        lines = [tokenizer.decode(tokens, skip_special_tokens=True).partition("\n")[0] for tokens in written]
        return [(line.strip(), cost) for line, cost in zip(lines, costs, strict=True)]

    def _run(self, requests: Sequence[Request]) -> list[Result]:
        longest = max((request.length for request in requests), default=0)
        if self.window and longest > self.window:
            raise RecordError(
                f"the prompt has {longest} tokens and the model takes {self.window}; "
                "use fewer shots, or give --drop-demos"
            )
        results = self.engine(requests)
        if any(math.isnan(value) for result in results for value in result.logprobs):
            raise RecordError("the model's output is not a number; try --dtype fp32")
        return results

    def _check_mass(self, results: Sequence[Result]) -> None:
        masses = [sum(map(math.exp, result.logprobs)) for result in results if result.logprobs]
        if masses and not self._warned and max(masses) < LEAST_LABEL_MASS:
            self._warned = True
            log.warning(
                "the label words get at most %.2g of the model's probability, so its predictions may mean "
                "little; check the template, and whether the model needs --chat",
                max(masses),
            )
