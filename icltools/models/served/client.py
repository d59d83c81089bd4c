"""Requests to an OpenAI-compatible server: checked, counted, and with `--out` kept until the run is whole."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import orjson

from icltools.core.errors import UserError, located, log
from icltools.core.hashing import digest
from icltools.core.meter import Meter
from icltools.core.secrets import Secrets, is_private
from icltools.models.failures import Failure, RejectedError
from icltools.models.http import Http
from icltools.models.kept import KeptReplies
from icltools.models.retrying import Retrier
from icltools.models.served.choice import Choice, Unusable
from icltools.models.served.dialect import Body, Dialect

T = TypeVar("T")

TIMEOUT = 300.0
TRIES = 7
"""An input that keeps failing costs its record, so a server's bad moment must not pass for that."""
UNUSABLE_TRIES = 3
JITTER = 0.05
"""How far a probability may move between two requests to the same model."""
TOKENS = "icl_tokens"
"""The key under which a kept completion has its cost."""


@dataclass
class Bill:
    """What one prompt has cost, and which asking of that prompt it is."""

    repeat: int = 0
    requests: int = 0
    tokens: int = 0

    def add(self, choice: Choice) -> None:
        self.requests += 1
        self.tokens += choice.get(TOKENS, 0)


class Client:
    def __init__(
        self,
        url: str,
        model: str,
        own_fields: Mapping[str, Any],
        refusals: Sequence[str],
        timeout: float | None,
        meter: Meter,
    ) -> None:
        key = os.environ.get("ICL_API_KEY", "").strip()
        if not (key.isascii() and key.isprintable()):
            raise UserError("ICL_API_KEY has a character that no key has; copy it again")
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        with located("--endpoint"):
            self._http = Http(url, meter, timeout or TIMEOUT)
        self.model, self.host, self._own_fields = model, self._http.host, own_fields
        private = {name: value for name, value in own_fields.items() if is_private(name, value)}
        self.secrets = Secrets.of_request(url, self._headers, private)
        self._retrier = Retrier(f"the server at {self.host}", self.secrets, refusals, meter, TRIES)
        self._base = self._http.url.path.rstrip("/")
        self.dialect = Dialect(own_fields)
        self._kept: KeptReplies | None = None
        self._warned_of_ollama = False
        self.listing = self._listing()

    def _listing(self) -> dict[str, Any]:
        """The server's entry for the model. Many servers list other names or none."""
        try:
            entries = self._retrier.inquire(partial(self._send, "GET", self._base + "/models"))["data"]
            served = {entry["id"]: entry for entry in entries}
        except (RejectedError, KeyError, TypeError):
            return {}
        for name in (self.model, f"{self.model}:latest"):
            if name in served:
                return served[name]
        if len(served) == 1:  # such a server answers to any name, and the records would name the wrong model
            raise UserError(
                f"{self.host} serves {min(served)}, and not {self.model}; give that name as --model"
            )
        if served:
            names = ", ".join(map(str, list(served)[:20]))
            log.warning("%s does not list %s, and may answer with another: %s", self.host, self.model, names)
        return {}

    def keep_replies(self, path: Path | None) -> None:
        if self._kept:
            self._kept.close()
        self._kept = KeptReplies(path) if path else None

    def post_to_root(self, path: str, **body: Any) -> Any:
        """A request to one of the server's own paths, which lie beside /v1."""
        path, body = self._base.removesuffix("/v1") + path, {"model": self.model, **body}
        return self._retrier.inquire(partial(self._send, "POST", path, body))

    def complete(self, request: Body, read: Callable[[Choice], T], bill: Bill) -> T:
        """What `read` makes of a greedy completion. Only a completion that it can read is kept."""
        path = "/chat/completions" if "messages" in request else "/completions"
        variant = [bill.repeat, self._own_fields] if bill.repeat or self._own_fields else []
        key = digest(self.model, self.listing.get("meta"), path, request, *variant)
        ask = partial(self._usable, path, request, read, bill)
        if self._kept:
            with suppress(Unusable):
                kept, is_unbilled = self._kept.recall(
                    key, ask, lambda one, other: _alike(read(one), read(other))
                )
                if is_unbilled:
                    bill.add(kept)
                if kept:
                    return read(kept)
        choice = ask()
        if self._kept and not self.secrets.has_a_key(orjson.dumps(choice).decode()):
            self._kept.put(key, choice)
        return read(choice)

    def _usable(self, path: str, request: Body, read: Callable[[Choice], Any], bill: Bill) -> Choice:
        tries_left = UNUSABLE_TRIES
        while True:
            choice = self.dialect.send(
                lambda body: self._retrier.answer(partial(self._post, path, body)), request
            )
            bill.add(choice)
            try:
                read(choice)
                return choice
            except Unusable:
                tries_left -= 1
                if not tries_left:
                    raise

    def _send(self, method: str, path: str, body: Any = None) -> Any:
        response = self._http.send(method, self._http.url.copy_with(path=path), self._headers, json=body)
        try:
            return orjson.loads(response.content)
        except orjson.JSONDecodeError:
            raise Failure("its reply is not JSON", response.text) from None

    def _post(self, path: str, body: Body) -> Choice:
        reply = self._send("POST", self._base + path, {"model": self.model, **body})
        if isinstance(reply, dict) and (error := reply.get("error")):
            status = error.get("code") if isinstance(error, dict) else None
            raise Failure.of_reply(
                status if isinstance(status, int) else 500, orjson.dumps(error).decode(), {}
            )
        choices = reply.get("choices") if isinstance(reply, dict) else None
        if not (isinstance(choices, list) and choices and isinstance(choices[0], dict)):
            raise Failure("its reply has no choices, as an OpenAI-compatible server's has")
        if choices[0].get("finish_reason") in ("error", "abort"):
            raise Failure("it broke off its reply")
        if reply.get("system_fingerprint") == "fp_ollama":
            self._check_ollama(path)
        usage = reply.get("usage") or {}
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        return {**choices[0], TOKENS: (usage.get("total_tokens") or 0) - cached}

    def _check_ollama(self, path: str) -> None:
        if path == "/completions":
            raise UserError("Ollama puts every prompt into the model's chat template; give --chat")
        if not self._warned_of_ollama:
            self._warned_of_ollama = True
            log.warning("Ollama cuts a long prompt in silence; check that OLLAMA_CONTEXT_LENGTH holds yours")


def _alike(first: Any, second: Any) -> bool:
    """Whether two readings could come from one model: texts, log-probabilities, or tables of those."""
    if isinstance(first, dict):
        shared = first.keys() & second.keys()
        return bool(shared) and all(_alike(first[token], second[token]) for token in shared)
    if isinstance(first, float):
        return abs(math.exp(first) - math.exp(second)) <= JITTER
    return first == second
