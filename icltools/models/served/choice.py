"""What a completion holds, in the shapes that servers give it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from icltools.data.answers.reading import Reply
from icltools.models.failures import RefusedError, RejectedError, is_filtered

Choice = Mapping[str, Any]

NO_FIGURE = -9999
"""OpenAI's stand-in for the log-probability of a token that is too unlikely to have one."""


class Unusable(RejectedError):
    """A completion lacks what was asked for."""


@dataclass(frozen=True)
class Token:
    id: int | None
    text: str
    logprob: float


def is_refusal(choice: Choice) -> bool:
    return is_filtered(choice.get("finish_reason")) or bool((choice.get("message") or {}).get("refusal"))


def reply_in(choice: Choice, is_chat: bool) -> Reply:
    """The text of a completion. A filter's or a model's refusal has none."""
    message = choice.get("message") or {}
    if is_refusal(choice):
        return Reply(None)
    content = message.get("content") if is_chat else choice.get("text")
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        content = "".join(str(part.get("text", "")) for part in content if part.get("type") == "text")
    if not isinstance(content, str | None):
        raise Unusable("the server's reply has no text")
    return Reply(content or "", message=is_chat, cut_short=choice.get("finish_reason") == "length")


def first_tokens(choice: Choice) -> tuple[Token, list[Token]]:
    """The token that was written first, and the likeliest ones in its place.

    llama.cpp and chat servers have one shape for this, and other completion servers another.
    """
    if is_refusal(choice):
        raise RefusedError("the server refuses this input")
    logprobs = choice.get("logprobs") or {}
    try:
        if "content" in logprobs:
            entries = [logprobs["content"][0], *logprobs["content"][0]["top_logprobs"]]
            tokens = [Token(entry.get("id"), entry["token"], entry["logprob"]) for entry in entries]
        else:
            pairs = [(logprobs["tokens"][0], logprobs["token_logprobs"][0])]
            pairs += logprobs["top_logprobs"][0].items()
            tokens = [Token(_id_in(text), text, logprob) for text, logprob in pairs]
    except (LookupError, TypeError, AttributeError):
        raise Unusable("the server gives no log-probabilities") from None
    written, *likeliest = tokens
    return written, [token for token in likeliest if has_figure(token.logprob)]


def has_figure(logprob: Any) -> bool:
    return isinstance(logprob, int | float) and NO_FIGURE < logprob < math.inf


def _id_in(text: str) -> int | None:
    return int(text.removeprefix("token_id:")) if text.startswith("token_id:") else None
