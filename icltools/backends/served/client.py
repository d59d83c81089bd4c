"""Requests to the server: retried, counted, and with `--out` kept until the run is whole."""

import os
import sqlite3
import threading
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import orjson

from icltools.backends.local.chat import NO_THINKING
from icltools.errors import RecordError, UserError, first_line, missing_extra
from icltools.hashing import digest

RETRIES, TIMEOUT = 6, 300.0
"""The client waits twice as long before each retry, or as the server asks."""


class Unsupported(RecordError):
    """The server refuses this request, and may take others."""


@dataclass
class Bill:
    requests: int = 0
    tokens: int = 0


class Client:
    def __init__(self, url: str, model: str) -> None:
        if not find_spec("openai"):
            raise missing_extra("--endpoint", "served")
        import openai

        if (parts := urlsplit(url)).scheme not in ("http", "https") or not parts.hostname:
            raise UserError("--endpoint must be an address such as http://localhost:8080/v1")
        self.model, self.host, self.root = (
            model,
            parts.netloc.rpartition("@")[2],
            url.rstrip("/").removesuffix("/v1"),
        )
        # Never the client's own default, which would send OPENAI_API_KEY to any server.
        self._key = os.environ.get("ICL_API_KEY")
        self._api = openai.OpenAI(
            base_url=url, api_key=self._key or "none", max_retries=RETRIES, timeout=TIMEOUT
        )
        self._journal: sqlite3.Connection | None = None
        self._takes_template_options = True
        self._lock = threading.Lock()
        self.listing = self._listing()

    def _listing(self) -> dict[str, Any]:
        """Some servers answer to any name, so that a misspelt one would pass for another model."""
        try:
            served = {each["id"]: each for each in self._send("get", "/models")["data"]}
        except (Unsupported, KeyError, TypeError):
            raise UserError(
                f"{self.host} gives no list of models; check --endpoint, which mostly ends in /v1"
            ) from None
        if self.model not in served:
            raise UserError(
                f"{self.host} has no model {self.model}; give --model one of {', '.join(list(served)[:20])}"
            )
        return served[self.model]

    def keep_replies(self, path: Path) -> None:
        try:
            self._journal = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._journal.executescript(
                "PRAGMA synchronous=OFF; CREATE TABLE IF NOT EXISTS replies (key PRIMARY KEY, reply)"
            )
        except sqlite3.Error as error:
            raise UserError(f"{path}: cannot keep the server's replies there ({error}); remove it") from None

    def forget_replies(self) -> None:
        if self._journal:
            self._journal.close()
        self._journal = None

    def post(self, path: str, **body: Any) -> Any:
        return self._send("post", path, body={"model": self.model, **body})

    def chat(self, bill: Bill, **body: Any) -> dict[str, Any]:
        """With thinking off, on a server that takes that option. A hosted one may refuse it."""
        if self._takes_template_options:
            with suppress(Unsupported):
                return self.complete("/chat/completions", bill, chat_template_kwargs=NO_THINKING, **body)
        choice = self.complete("/chat/completions", bill, **body)
        self._takes_template_options = False
        return choice

    def complete(self, path: str, bill: Bill, **body: Any) -> dict[str, Any]:
        """The first choice of a greedy completion."""
        key = digest(self.model, self.listing.get("meta"), path, body)
        if stored := self._sql("SELECT reply FROM replies WHERE key = ?", key):
            return orjson.loads(stored[0])
        reply = self.post(path, temperature=0, **body)
        if not (isinstance(reply, dict) and reply.get("choices") and isinstance(reply["choices"][0], dict)):
            raise UserError(f"{self.host} sent a reply with no choices; check that it is OpenAI-compatible")
        usage = reply.get("usage") or {}
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        bill.requests += 1
        bill.tokens += (usage.get("total_tokens") or 0) - cached
        self._sql("INSERT OR IGNORE INTO replies VALUES (?, ?)", key, orjson.dumps(reply["choices"][0]))
        return reply["choices"][0]

    def _sql(self, statement: str, *values: Any) -> Any:
        with self._lock:
            try:
                return self._journal and self._journal.execute(statement, values).fetchone()
            except sqlite3.Error as error:
                raise UserError(f"cannot keep the server's replies beside --out ({error})") from None

    def _send(self, method: str, path: str, **options: Any) -> Any:
        import openai

        try:
            return getattr(self._api, method)(path, cast_to=object, **options)
        except (openai.APIError, ValueError) as error:
            cause, status = first_line(error)[:300], getattr(error, "status_code", None)
            cause = cause.replace(self._key, "…") if self._key else cause
        if status in (400, 404, 405, 413, 422):
            raise Unsupported(f"{self.host} refuses the request ({cause})")
        remedy = (
            "check ICL_API_KEY"
            if status in (401, 403)
            else "once it answers, the same command with --out carries on"
        )
        raise UserError(f"the server at {self.host} failed ({cause}); {remedy}")
