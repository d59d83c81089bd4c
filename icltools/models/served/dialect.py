"""Which fields a server takes. They all call themselves OpenAI-compatible, and each refuses something."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import regex

from icltools.core.errors import log
from icltools.models.failures import RejectedError
from icltools.models.local.chat import NO_THINKING

Body = dict[str, Any]

NO_PENALTY: Body = {"repetition_penalty": 1.0, "repeat_penalty": 1.0}
"""In vLLM's name and llama.cpp's. Without these, a server may apply the model's own penalty."""
THINKING_OFF: Body = {"chat_template_kwargs": NO_THINKING, "reasoning_effort": "none"}
"""For vLLM, SGLang and llama.cpp; and for Ollama and OpenAI."""
EXTRAS = (*NO_PENALTY, *THINKING_OFF)
FEWER_LOGPROBS = 5


class Dialect:
    """Learns from a server's refusals. `own_fields` are the user's, and None among them removes a field."""

    def __init__(self, own_fields: Mapping[str, Any]) -> None:
        self._own_fields = own_fields
        self._dropped: set[str] = set()
        self._renames_limit = False
        self.most_logprobs: int | None = None
        self._accepted: set[frozenset[str]] = set()
        """The sets of fields that the server has taken. Refusing such a request is about its content."""
        self._learning = threading.Lock()

    def send(self, post: Callable[[Body], Any], request: Body) -> Any:
        """Post the request as a greedy one, in the form that this server takes."""
        fields = frozenset(request)
        if fields not in self._accepted:
            with self._learning:
                if fields not in self._accepted:
                    reply = self._learn(post, request)
                    self._accepted.add(fields)
                    return reply
        return post(self._body(request))

    def _learn(self, post: Callable[[Body], Any], request: Body) -> Any:
        while True:
            body = self._body(request)
            try:
                return post(body)
            except RejectedError as error:
                if self._adapt(body, str(error)):
                    continue
                unexplained = [name for name in EXTRAS if name in body and name not in self._own_fields]
                if not unexplained:
                    raise
            reply = post({name: value for name, value in body.items() if name not in unexplained})
            self._dropped.update(unexplained)
            return reply

    def _adapt(self, body: Body, refusal: str) -> bool:
        """Change what a refusal names. Gives whether there was anything to change."""
        named = {name for name in regex.findall(r"\w+", refusal) if name in body} - self._own_fields.keys()
        if "max_tokens" in named and "max_completion_tokens" in refusal:
            self._renames_limit = True
        elif extras := named.intersection(EXTRAS):
            self._dropped |= extras
        elif "temperature" in named:
            log.warning("the server refuses a temperature of 0, so its answers may vary")
            self._dropped.add("temperature")
        elif named & {"logprobs", "top_logprobs"} and self.most_logprobs is None:
            self.most_logprobs = FEWER_LOGPROBS
        else:
            return False
        return True

    def _body(self, request: Body) -> Body:
        body = {"temperature": 0, **NO_PENALTY, **(THINKING_OFF if "messages" in request else {}), **request}
        if self._renames_limit or self._own_fields.get("max_completion_tokens"):
            body["max_completion_tokens"] = body.pop("max_tokens")
        count = "top_logprobs" if "messages" in request else "logprobs"
        if self.most_logprobs and count in body:
            body[count] = min(body[count], self.most_logprobs)
        body = {name: value for name, value in body.items() if name not in self._dropped}
        return {name: value for name, value in {**body, **self._own_fields}.items() if value is not None}
