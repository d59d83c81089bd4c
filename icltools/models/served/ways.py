"""Three ways to get labels' exact probabilities from a server. Each tests the server as it is made."""

from functools import partial
from typing import Any

import numpy as np

from icltools.core.errors import RecordError
from icltools.data.tasks.template import Prompt
from icltools.models.base import Question
from icltools.models.failures import RejectedError
from icltools.models.local.tokens import Encoder, Tokens
from icltools.models.served.choice import Choice, Unusable, first_tokens, has_figure
from icltools.models.served.client import Bill, Client
from icltools.models.served.tokenizer import RemoteChat, RemoteTokenizer

TOP = 20
SAMPLE = Prompt("", (), "The ferry left at seven, and", "\n\n")
SPACES = str.maketrans("▁Ġ", "  ")
"""The marks by which some servers show the space in a token."""


class Forced:
    """Token by token. One that is not among the likeliest is forced with `logit_bias`, and its
    log-probability is read from before the bias."""

    name = "forced"

    def __init__(self, client: Client, chat: bool, system: str | None) -> None:
        self.client, self.encoder = client, Encoder(RemoteTokenizer(client))
        if chat:
            self.encoder.chat = RemoteChat(client, system)
        tokens = self.encoder.opening + self.encoder.encode(SAMPLE.text)
        top = self._step(tokens, None, Bill())
        if len(top) < 2:
            raise RejectedError("the server does not name tokens by their ids")
        rare = min(top, key=top.__getitem__)
        if abs(self._step(tokens, rare, Bill())[rare] - top[rare]) > 0.2:
            raise RejectedError("the server gives log-probabilities from after `logit_bias`")

    def __call__(self, question: Question, bill: Bill) -> list[float]:
        context, rests = self.encoder.split(question.prompt, question.answers)
        known: dict[Tokens, dict[int, float]] = {}
        for rest in sorted(rests):
            for i, token in enumerate(rest):
                if token not in (after := known.setdefault(rest[:i], {})):
                    after |= self._step(context + rest[:i], token, bill)
        return [sum(known[rest[:i]][token] for i, token in enumerate(rest)) for rest in rests]

    def _step(self, tokens: Tokens, forced: int | None, bill: Bill) -> dict[int, float]:
        request = {"prompt": tokens, "max_tokens": 1, "logprobs": TOP, "return_tokens_as_token_ids": True}
        if forced is not None:
            request["logit_bias"] = {str(forced): 100}
        return self.client.complete(request, partial(_by_id, forced), bill)


def _by_id(forced: int | None, choice: Choice) -> dict[int, float]:
    try:
        written, likeliest = first_tokens(choice)
    except Unusable:
        if forced is None:
            raise
        raise Unusable(
            "the server gives no log-probability for a token of a label; llama.cpp leaves out a token "
            "that ends inside a character, so choose other label words, or give --answers text"
        ) from None
    if forced is not None and (written.id != forced or not has_figure(written.logprob)):
        raise Unusable("the server does not follow `logit_bias` for a token of a label")
    tokens = [token for token in (*likeliest, written) if has_figure(token.logprob)]
    return {token.id: float(token.logprob) for token in tokens if token.id is not None}


class Echo:
    """One request a label, with the log-probabilities of the prompt's own tokens."""

    name = "echo"

    def __init__(self, client: Client, chat: bool, system: str | None) -> None:
        if chat:
            raise RejectedError("a chat has no echo")
        self.client = client
        self(Question(SAMPLE, (" we",)), Bill())

    def __call__(self, question: Question, bill: Bill) -> list[float]:
        prompt = question.prompt
        ending = prompt.closing + prompt.separator if prompt.ends(question.answers) else ""
        return [self._logprob(prompt.text, answer + ending, bill) for answer in question.answers]

    def _logprob(self, text: str, answer: str, bill: Bill) -> float:
        request = {"prompt": text + answer, "max_tokens": 1, "logprobs": 1, "echo": True}
        return self.client.complete(request, partial(_echoed_logprob, text, answer), bill)


def _echoed_logprob(text: str, answer: str, choice: Choice) -> float:
    echo, logprobs = choice.get("text") or "", choice.get("logprobs") or {}
    if not echo.startswith(text + answer) or not logprobs.get("tokens"):
        raise Unusable("the server ignores `echo`")
    # From the end, since offsets differ by server in what they make of a start token.
    end, total = len(echo), 0.0
    for token, logprob in reversed(list(zip(logprobs["tokens"], logprobs["token_logprobs"], strict=True))):
        if end <= len(text):
            break
        start = end - len(token)
        if echo[start:end] not in (token, token.translate(SPACES)) or logprob is None:
            raise Unusable("the server's tokens do not spell the text that it echoes")
        if start < len(text + answer):
            total += logprob
        end = start
    return total


class Top:
    """The likeliest tokens alone. A label that is not one of them has a bound, and no probability."""

    name = "top"

    def __init__(self, client: Client, chat: bool, system: str | None) -> None:
        self.client, self.chat, self.system = client, chat, system
        self._top(SAMPLE, Bill())

    def __call__(self, question: Question, bill: Bill) -> list[float]:
        if self.chat and question.prompt.reply_start:
            raise RecordError("this server cannot begin a reply with `reply_start`; give --answers text")
        top = {} if question.prompt.ends(question.answers) else self._top(question.prompt, bill)
        shows_spaces = not self.chat and any(token.startswith(" ") for token in top)
        words = [answer if shows_spaces else answer.strip() for answer in question.answers]
        if missing := [word for word in words if word not in top]:
            count = self.client.dialect.most_logprobs or TOP
            raise RecordError(
                f"the server gives only its {count} likeliest tokens, and the label "
                f"{missing[0].strip()!r} is not one of them, or has several; give --answers text"
            )
        return [top[word] for word in words]

    def _top(self, prompt: Prompt, bill: Bill) -> dict[str, float]:
        request: dict[str, Any] = {"max_tokens": 1}
        if self.chat:
            request |= {"messages": prompt.messages(self.system), "logprobs": True, "top_logprobs": TOP}
        else:
            request |= {"prompt": prompt.text, "logprobs": TOP}
        return self.client.complete(request, _by_text, bill)


def _by_text(choice: Choice) -> dict[str, float]:
    """Two tokens that are shown as one text have their probabilities added."""
    logprobs: dict[str, float] = {}
    for token in first_tokens(choice)[1]:
        text = token.text.translate(SPACES)
        logprobs[text] = float(np.logaddexp(logprobs.get(text, -np.inf), token.logprob))
    if not logprobs:
        raise Unusable("the server lists no likely tokens")
    return logprobs


WAYS = (Forced, Echo, Top)
