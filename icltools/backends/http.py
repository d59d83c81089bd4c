"""JSON over HTTP: a passing failure is tried again, and no message holds any part of a secret."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import time
from typing import Any, TypeVar

import httpx2
import orjson
import regex
import tenacity

from icltools.basics.errors import RecordError, UserError, first_line, log

T = TypeVar("T")

RETRIES, TIMEOUT = 6, 300.0
FIRST_WAIT, LONGEST_WAIT = 0.5, 900.0
"""In seconds. Each wait is twice the last, unless the server says how long to wait."""
PASSING_STATUSES = (408, 409, 425, 429)
PASSING_WORDS = regex.compile(r"(?i)quota|credit|billing|rate.?limit|overloaded|try again")
"""Some services give the status 400 for trouble that has nothing to do with the request."""
SECRET_PIECE = 6
LONGEST_CAUSE = 300


class PassingError(Exception):
    """A failure that the same request may not meet again."""

    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait


class RejectedError(RecordError):
    """The server refuses this request, and may take others."""


class DeniedError(UserError):
    """The server does not accept the key."""


class Http:
    def __init__(self, url: str, headers: Mapping[str, str], secrets: Sequence[str] = ()) -> None:
        try:
            self.url = httpx2.URL(url)
        except httpx2.InvalidURL:
            self.url = httpx2.URL()
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise UserError("give an address such as http://localhost:8080/v1")
        self.host = self.url.netloc.decode()
        self._secrets = [secret for secret in (*secrets, self.url.password) if secret]
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
        self._client = httpx2.Client(headers=headers, timeout=TIMEOUT, limits=limits, follow_redirects=True)

    def retried(self, request: Callable[[], T]) -> T:
        """Call `request` until it raises no `PassingError`, or the retries are spent."""
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(PassingError),
            stop=tenacity.stop_after_attempt(RETRIES + 1),
            wait=self._wait,
            reraise=True,
        )
        try:
            return retrying(request)
        except PassingError as error:
            raise UserError(
                f"the server at {self.host} failed ({error}); "
                "once it answers, the same command with --out carries on"
            ) from None

    def send(self, method: str, path: str, body: Any = None) -> Any:
        """One request to a path on this host. Gives the JSON of its reply."""
        try:
            response = self._client.request(method, self.url.copy_with(path=path), json=body)
        except httpx2.RequestError as error:
            raise PassingError(self.redacted(first_line(error))) from None
        if not response.is_success:
            raise self.failure(response.status_code, response.text, _asked_wait(response.headers))
        try:
            return orjson.loads(response.content)
        except orjson.JSONDecodeError:
            raise PassingError(f"its reply is not JSON: {self.redacted(response.text)}") from None

    def failure(self, status: int, text: str, wait: float | None = None) -> Exception:
        """The exception that an error status stands for."""
        cause = f"status {status}: {self.redacted(text)}"
        if status in (401, 403):
            return DeniedError(f"the server at {self.host} denies access ({cause}); check the key")
        if status in PASSING_STATUSES or (status >= 500 and status != 501) or PASSING_WORDS.search(cause):
            return PassingError(cause, wait)
        return RejectedError(f"{self.host} refuses the request ({cause})")

    def redacted(self, text: str) -> str:
        """A server's words as one short line. Pieces of a secret go too, since a server may cut its echo."""
        text = " ".join(text.split())[: 10 * LONGEST_CAUSE]
        characters = list(text)
        for secret in self._secrets:
            size = min(len(secret), SECRET_PIECE)
            for start in range(len(text) - size + 1):
                if text[start : start + size] in secret:
                    characters[start : start + size] = ["…"] * size
        return regex.sub("…+", "…", "".join(characters))[:LONGEST_CAUSE]

    def _wait(self, state: tenacity.RetryCallState) -> float:
        asked = getattr(state.outcome and state.outcome.exception(), "wait", None)
        if asked is None:
            return FIRST_WAIT * 2 ** (state.attempt_number - 1)
        if asked > 10:
            log.info("%s asks for a wait of %.0f seconds", self.host, asked)
        return min(max(asked, 0), LONGEST_WAIT)


def _asked_wait(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply's headers say to wait, as a number or as a date."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time()
    return None
