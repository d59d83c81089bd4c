"""JSON over HTTP: a passing failure is tried again, and no message holds any part of a secret."""

import ssl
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
from icltools.basics.meter import Meter

T = TypeVar("T")

RETRIES, TIMEOUT = 6, 300.0
FIRST_WAIT, LONGEST_WAIT = 0.5, 900.0
"""In seconds. Each wait is twice the last, unless the server says how long to wait."""
PASSING_STATUSES = (408, 409, 425, 429)
PASSING_WORDS = regex.compile(r"(?i)quota|credit balance|rate.?limit|overloaded|try again")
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


def retried(request: Callable[[], T], who: str) -> T:
    """Call `request` until it raises no `PassingError`. Once the retries are spent, the run stops."""

    def wait(state: tenacity.RetryCallState) -> float:
        asked = getattr(state.outcome and state.outcome.exception(), "wait", None)
        if asked is None:
            return FIRST_WAIT * 2 ** (state.attempt_number - 1)
        if asked > 10:
            log.info("%s asks for a wait of %.0f seconds", who, asked)
        return min(max(asked, 0), LONGEST_WAIT)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(PassingError),
        stop=tenacity.stop_after_attempt(RETRIES + 1),
        wait=wait,
        reraise=True,
    )
    try:
        return retrying(request)
    except PassingError as error:
        raise UserError(
            f"{who} failed ({error}); once it answers, the same command with --out carries on"
        ) from None


class Http:
    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        secrets: Sequence[str],
        meter: Meter,
        timeout: float | None = None,
        trust: ssl.SSLContext | bool = True,
        follow_redirects: bool = True,
    ) -> None:
        try:
            self.url = httpx2.URL(url)
        except httpx2.InvalidURL:
            self.url = httpx2.URL()
        if self.url.scheme not in ("http", "https") or not self.url.host:
            raise UserError("give an address such as http://localhost:8080/v1")
        self.host, self._meter = self.url.netloc.decode(), meter
        self._secrets = [secret for secret in (*secrets, self.url.password) if secret]
        self._client = httpx2.Client(
            headers=headers,
            timeout=timeout or TIMEOUT,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            verify=trust,
            follow_redirects=follow_redirects,
        )

    def retried(self, request: Callable[[], T]) -> T:
        return retried(request, f"the server at {self.host}")

    def exchange(self, method: str, url: httpx2.URL, body: Any = None) -> httpx2.Response:
        """One request, and its reply whatever the status."""
        self._meter.take()
        try:
            return self._client.request(method, url, json=body)
        except httpx2.RequestError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise UserError(
                    f"the certificate of {self.host} is not trusted ({first_line(error)})"
                ) from None
            raise PassingError(self.redacted(first_line(error))) from None

    def send(self, method: str, path: str, body: Any = None) -> Any:
        """One request to a path on this host. Gives the JSON of its reply."""
        response = self.exchange(method, self.url.copy_with(path=path), body)
        if not response.is_success:
            raise self.failure(response.status_code, response.text, asked_wait(response.headers))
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
        """A server's words as one short line with no secret in it."""
        return self.without_secrets(" ".join(text.split())[: 10 * LONGEST_CAUSE])[:LONGEST_CAUSE]

    def without_secrets(self, text: str) -> str:
        """Pieces of a secret go too, since a server may cut its echo of one."""
        hidden: set[int] = set()
        for secret in self._secrets:
            size = min(len(secret), SECRET_PIECE)
            for start in range(len(text) - size + 1):
                if text[start : start + size] in secret:
                    hidden.update(range(start, start + size))
        kept = ["…" if place in hidden else character for place, character in enumerate(text)]
        return regex.sub("…+", "…", "".join(kept)) if hidden else text


def asked_wait(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply's headers say to wait, as a number or as a date."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time()
    return None
