"""Three ways to get labels' exact probabilities from a server. Each tests the server as it is made."""

import math
from collections.abc import Sequence
from typing import Any

from icltools.backends.base import Question
from icltools.backends.local.tokens import Encoder, Tokens
from icltools.backends.served.client import Bill, Client, Unsupported
from icltools.backends.served.tokenizer import RemoteChat, RemoteTokenizer, messages
from icltools.errors import RecordError
from icltools.tasks.template import Prompt

TOP = 20
SAMPLE = Prompt("", (), "The ferry left at seven, and", "\n\n")


def first_step(choice: dict[str, Any]) -> tuple[tuple[Any, float], dict[Any, float]]:
    """The first token and the likeliest ones, with log-probabilities. A token is its id, if any, and text.

    llama.cpp and chat servers have one shape for this, and other completion servers another.
    """
    logprobs = choice.get("logprobs") or {}
    try:
        if "content" in logprobs:
            entries = [logprobs["content"][0], *logprobs["content"][0]["top_logprobs"]]
            pairs = [((each.get("id"), each["token"]), each["logprob"]) for each in entries]
        else:
            found = [
                (logprobs["tokens"][0], logprobs["token_logprobs"][0]),
                *logprobs["top_logprobs"][0].items(),
            ]
            pairs = [
                ((int(token[9:]) if token.startswith("token_id:") else None, token), value)
                for token, value in found
            ]
    except (LookupError, TypeError, AttributeError):
        raise Unsupported("the server gives no log-probabilities") from None
    return pairs[0], dict(pairs[1:])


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
            raise Unsupported("the server does not name tokens by their ids")
        rare = min(top, key=top.__getitem__)
        if abs(self._step(tokens, rare, Bill())[rare] - top[rare]) > 0.2:
            raise Unsupported("the server gives log-probabilities from after `logit_bias`")

    def __call__(self, question: Question, bill: Bill) -> list[float]:
        context, rests = self.encoder.split(question.prompt, question.answers)
        known: dict[Tokens, dict[int, float]] = {}
        for rest in sorted(rests):
            for i, token in enumerate(rest):
                if token not in (after := known.setdefault(rest[:i], {})):
                    after |= self._step(context + rest[:i], token, bill)
        return [sum(known[rest[:i]][token] for i, token in enumerate(rest)) for rest in rests]

    def _step(self, tokens: Tokens, forced: int | None, bill: Bill) -> dict[int, float]:
        bias = {} if forced is None else {"logit_bias": {str(forced): 100}}
        body = {
            "prompt": tokens,
            "max_tokens": 1,
            "logprobs": TOP,
            "return_tokens_as_token_ids": True,
            **bias,
        }
        ((chosen, _), value), top = first_step(self.client.complete("/completions", bill, **body))
        if forced is not None and chosen != forced:
            raise Unsupported("the server does not follow `logit_bias` for a token of a label")
        return {
            token: each for (token, _), each in [*top.items(), ((chosen, ""), value)] if token is not None
        }


class Echo:
    """One request a label, with the log-probabilities of the prompt's own tokens."""

    name = "echo"

    def __init__(self, client: Client, chat: bool, system: str | None) -> None:
        if chat:
            raise Unsupported("a chat has no echo")
        self.client = client
        self(Question(SAMPLE, (" we",)), Bill())

    def __call__(self, question: Question, bill: Bill) -> list[float]:
        prompt = question.prompt
        ending = (prompt.closing + prompt.separator) * prompt.ends(question.answers)
        return [self._logprob(prompt.text, answer + ending, bill) for answer in question.answers]

    def _logprob(self, text: str, answer: str, bill: Bill) -> float:
        choice = self.client.complete(
            "/completions", bill, prompt=text + answer, max_tokens=1, logprobs=1, echo=True
        )
        logprobs = choice.get("logprobs") or {}
        if not choice.get("text", "").startswith(text + answer) or not logprobs.get("tokens"):
            raise Unsupported("the server ignores `echo`")
        # From the end, since offsets differ by server in what they make of a start token.
        left, total = len(choice["text"]), 0.0
        for token, value in reversed(list(zip(logprobs["tokens"], logprobs["token_logprobs"], strict=True))):
            if left <= len(text):
                break
            if choice["text"][left - len(token) : left] != token or value is None:
                raise Unsupported("the server's tokens do not spell the text that it echoes")
            total, left = total + value * (left - len(token) < len(text + answer)), left - len(token)
        return total


class Top:
    """The likeliest tokens alone. A label that is not one of them has a bound, and no probability."""

    name = "top"

    def __init__(self, client: Client, chat: bool, system: str | None) -> None:
        self.client, self.chat, self.system = client, chat, system
        if not self._top(SAMPLE, Bill()):
            raise Unsupported("the server lists no likely tokens")

    def __call__(self, question: Question, bill: Bill) -> list[float]:
        words: Sequence[str] = [each.strip() if self.chat else each for each in question.answers]
        top = {} if question.prompt.ends(question.answers) else self._top(question.prompt, bill)
        if missing := [word for word in words if word not in top]:
            raise RecordError(
                f"the server gives only its {TOP} likeliest tokens, and the label "
                f"{missing[0].strip()!r} is not one of them, or has several; give --answers text"
            )
        return [top[word] for word in words]

    def _top(self, prompt: Prompt, bill: Bill) -> dict[str, float]:
        if self.chat:
            body = {"messages": messages(prompt, self.system), "logprobs": True, "top_logprobs": TOP}
            choice = self.client.chat(bill, max_tokens=1, **body)
        else:
            choice = self.client.complete(
                "/completions", bill, prompt=prompt.text, max_tokens=1, logprobs=TOP
            )
        # OpenAI's stand-in for a token that is too unlikely to have a figure is -9999.
        return {
            token: value for (_, token), value in first_step(choice)[1].items() if -9999 < value < math.inf
        }


WAYS = (Forced, Echo, Top)
