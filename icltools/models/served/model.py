"""The back end for a served model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from icltools.core.errors import UserError
from icltools.core.meter import Meter
from icltools.data.answers.reading import Reply
from icltools.data.tasks.template import Prompt, is_thinking
from icltools.models.base import Backend, Question, Scores
from icltools.models.failures import RejectedError
from icltools.models.parallel import Workers
from icltools.models.served.choice import reply_in
from icltools.models.served.client import Bill, Client
from icltools.models.served.ways import WAYS

MOST_STOPS = 4
"""OpenAI takes no more. The others cut the reply afterwards."""


class Served(Backend):
    engine = "replies"

    def __init__(self, client: Client, chat: bool, system: str | None, concurrency: int) -> None:
        self.client, self.chat, self.system = client, chat, system
        self.secrets = client.secrets
        self._workers = Workers(concurrency)

    def keep_replies(self, path: Path | None) -> None:
        self.client.keep_replies(path)

    def _count_with(self, meter: Meter) -> None:
        """The client counts each request as it leaves."""

    @cached_property
    def _way(self) -> Callable[[Question, Bill], list[float]]:
        lacks = []
        for kind in WAYS:
            try:
                way = kind(self.client, self.chat, self.system)
            except RejectedError as error:
                lacks.append(f"{kind.name}: {error}")
            else:
                self.engine = way.name
                return way
        raise UserError(
            f"{self.client.host} has no way to give the labels' probabilities ({'; '.join(lacks)}); "
            "give --answers text, and check --model and --endpoint, which mostly ends in /v1"
        )

    def score(self, questions: Sequence[Question]) -> list[Scores]:
        way = self._way

        def score_one(question: Question) -> Scores:
            logprobs = way(question, bill := Bill(question.prompt.repeat))
            return Scores(logprobs, None, bill.tokens, bill.requests)

        # Sorted, so that one request's prefix serves the next.
        scores = self._workers.answer(score_one, sorted(questions, key=lambda question: question.prompt.text))
        return [scores[question] for question in questions]

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        written = self._workers.answer(self._write, sorted(prompts, key=lambda prompt: prompt.text))
        replies = []
        for prompt in prompts:
            replies.append(written[prompt])
            written[prompt] = replace(written[prompt], tokens=0, requests=0)  # its twin was not sent
        return replies

    def _write(self, prompt: Prompt) -> Reply:
        request: dict[str, Any] = {"max_tokens": prompt.limit}
        if self.chat:
            request["messages"] = prompt.messages(self.system)
        else:
            request |= {"prompt": prompt.text, "stop": prompt.stops[:MOST_STOPS]}
        bill, read = Bill(prompt.repeat), partial(reply_in, is_chat=self.chat)
        reply = self.client.complete(request, read, bill)
        if not self.chat and is_thinking(reply.text or "") and not reply.cut_short:
            del request["stop"]  # one of them has ended the thought
            reply = self.client.complete(request, read, bill)
        if reply.text and not self.chat:
            reply = replace(reply, text=prompt.cut(reply.text.strip()))
        return replace(reply, tokens=bill.tokens, requests=bill.requests)
