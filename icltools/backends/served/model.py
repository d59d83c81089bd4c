"""The back end for a served model."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from icltools.backends.base import Backend, Question, Reply, Scores
from icltools.backends.served.client import Bill, Client, Unsupported
from icltools.backends.served.tokenizer import messages
from icltools.backends.served.ways import WAYS
from icltools.errors import UserError
from icltools.tasks.template import Prompt

T = TypeVar("T")

MOST_STOPS = 4
"""OpenAI takes no more. The others cut the reply afterwards."""


class Served(Backend):
    engine = "replies"

    def __init__(self, client: Client, chat: bool, system: str | None, concurrency: int) -> None:
        self.client, self.chat, self.system, self.concurrency = client, chat, system, concurrency

    def keep_replies(self, path: Path | None) -> None:
        self.client.forget_replies()
        if path:
            self.client.keep_replies(path)

    @cached_property
    def _way(self) -> Any:
        lacks = []
        for kind in WAYS:
            try:
                way = kind(self.client, self.chat, self.system)
            except Unsupported as error:
                lacks.append(f"{kind.name}: {error}")
            else:
                self.engine = way.name
                return way
        raise UserError(
            f"{self.client.host} has no way to give the labels' probabilities "
            f"({'; '.join(lacks)}); give --answers text"
        )

    def score(self, questions: Sequence[Question]) -> list[Scores]:
        way = self._way

        def one(i: int, bill: Bill) -> Scores:
            logprobs = way(questions[i], bill)
            return Scores(logprobs, None, bill.tokens, bill.requests)

        return self._each([each.prompt for each in questions], one)

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        def one(i: int, bill: Bill) -> Reply:
            if self.chat:
                turns = messages(prompts[i], self.system)
                choice = self.client.chat(bill, messages=turns, max_tokens=prompts[i].limit)
                text = (choice.get("message") or {}).get("content")
            else:
                body = {
                    "prompt": prompts[i].text,
                    "max_tokens": prompts[i].limit,
                    "stop": prompts[i].stops[:MOST_STOPS],
                }
                text = self.client.complete("/completions", bill, **body).get("text")
            return Reply(prompts[i].cut((text or "").strip()), bill.tokens, bill.requests)

        return self._each(prompts, one)

    def _each(self, prompts: Sequence[Prompt], work: Callable[[int, Bill], T]) -> list[T]:
        """Each worker takes a stretch of the sorted prompts, so that one request's prefix serves the next."""
        order = sorted(range(len(prompts)), key=lambda i: prompts[i].text)
        size, failed, results = max(-(-len(order) // self.concurrency), 1), threading.Event(), dict[int, T]()

        def stretch(start: int) -> None:
            try:
                for i in order[start : start + size]:
                    if not failed.is_set():
                        results[i] = work(i, Bill())
            except BaseException:
                failed.set()
                raise

        with ThreadPoolExecutor(self.concurrency) as pool:
            try:
                list(pool.map(stretch, range(0, len(order), size)))
            finally:
                failed.set()  # after Ctrl-C too
        return [results[i] for i in range(len(prompts))]
