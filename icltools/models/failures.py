"""What an error from an application or a server is. Its status, codes and type decide, never its words."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from time import time
from typing import Any

import orjson

from icltools.core.errors import RecordError, first_line

BUSY_STATUSES = (408, 409, 425, 429, 503, 529)
BUSY_CODES = {
    *("rate_limit_exceeded", "rate_limit_error", "overloaded_error", "resource_exhausted"),
    *("ratelimiterror", "toomanyrequests", "resourceexhausted", "overloadederror", "throttlingexception"),
}
FILTER_CODES = {
    *("content_filter", "responsibleaipolicyviolation"),  # Azure
    *("invalid_prompt", "content_policy_violation", "contentfilterfinishreasonerror"),  # OpenAI
    *("contentpolicyviolationerror", "moderation"),  # LiteLLM; OpenRouter
}
FILTER_ENDINGS = ("content_filter", "refusal", "safety", "prohibited_content", "blocklist", "spii")
"""How a completion's `finish_reason` begins if a filter has stopped it."""
NO_CREDIT_CODES = {"insufficient_quota", "billing_error"}
CODE_KEYS = ("code", "type", "status", "error", "Code")
MOST_CAUSES, MOST_LEVELS = 4, 5


class Kind(Enum):
    PASSING = auto()
    """Waiting may help."""
    REFUSAL = auto()
    """The system has declined this input, which is an answer of a kind."""
    END = auto()
    """No further request can work."""
    UNCLEAR = auto()
    """This input's fault or an outage. An input that has worked tells which."""


class RefusedError(RecordError):
    """The system has declined this input."""


class RejectedError(RecordError):
    """This request fails, and others may work."""

    def __init__(self, message: str, text: str = "") -> None:
        super().__init__(message)
        self.text = text
        """What the system said."""


@dataclass(eq=False)
class Failure(Exception):
    """One request's error, as facts."""

    cause: str
    text: str = ""
    """What the system said. It may hold a secret."""
    status: int | None = None
    codes: frozenset[str] = frozenset()
    """In small letters: the codes in its body, and the names of its exception's types."""
    wait: float | None = None
    """The seconds that it asks for."""
    is_unreachable: bool = False

    @classmethod
    def of_reply(cls, status: int, text: str, headers: Mapping[str, str], route: str = "") -> "Failure":
        body = _parsed(text)
        wait = _wait_in_headers(headers)
        wait = _wait_in_body(body) if wait is None else wait
        return cls(f"it gave the status {status}{route}", text, status, frozenset(_codes(body)), wait)

    @classmethod
    def of_exception(cls, error: BaseException) -> "Failure":
        """From the attributes that SDKs and HTTP clients give an error or its cause."""
        failure = cls(f"it raised {type(error).__name__}", first_line(error))
        for link in _chain(error):
            failure.codes |= {kind.__name__.lower() for kind in type(link).__mro__}
            response = _attribute(link, "response")
            numbers = [_attribute(link, name) for name in ("status_code", "http_status", "status", "code")]
            numbers.append(_attribute(response, "status_code"))
            statuses = [number for number in numbers if isinstance(number, int) and 400 <= number < 600]
            failure.status = failure.status or next(iter(statuses), None)
            bodies = [_attribute(link, "body"), response, _parsed(_attribute(response, "text"))]
            failure.codes |= set(_codes([{"code": _attribute(link, "code")}, *bodies]))
            headers = _attribute(response, "headers") or _attribute(link, "headers") or {}
            waits = failure.wait, _wait_in_headers(headers), _wait_in_body(bodies)
            failure.wait = next((wait for wait in waits if wait is not None), None)
        return failure

    def kind(self, refusals: Sequence[str], has_worked: bool) -> Kind:
        """`refusals` are the user's own. `has_worked` says whether any request has had an answer."""
        if {name.lower() for name in refusals} & {str(self.status), *self.codes} or self.codes & FILTER_CODES:
            return Kind.REFUSAL
        if self.remedy(has_worked):
            return Kind.END
        if self.status in BUSY_STATUSES or self.codes & BUSY_CODES:
            return Kind.PASSING
        return Kind.UNCLEAR

    def remedy(self, has_worked: bool) -> str | None:
        """For an error that ends the run."""
        if self.status == 402 or self.codes & NO_CREDIT_CODES:
            return "it has no credit left, so add some"
        if self.status == 401 or (self.status == 403 and not has_worked):
            return "it refuses the key, so check that"
        if self.status == 407:
            return "the proxy refuses the request, so check its variable"
        if self.status and 300 <= self.status < 400:
            return "it redirects the request, so give the final address"
        if "systemexit" in self.codes:
            return "it must return an answer, and not end the process"
        if "memoryerror" in self.codes:
            return "it ran out of memory"
        return None


def is_filtered(finish_reason: Any) -> bool:
    return isinstance(finish_reason, str) and finish_reason.lower().startswith(FILTER_ENDINGS)


def _chain(error: BaseException) -> list[BaseException]:
    links = [error]
    while len(links) < MOST_CAUSES:
        inner = links[-1].exceptions[0] if isinstance(links[-1], BaseExceptionGroup) else links[-1].__cause__
        if inner is None:
            break
        links.append(inner)
    return links


def _attribute(owner: Any, name: str) -> Any:
    with suppress(Exception):  # a property of someone else's may raise anything
        return getattr(owner, name)
    return None


def _parsed(text: Any) -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(text)
    return None


def _objects(body: Any, levels: int = MOST_LEVELS) -> Iterator[dict[str, Any]]:
    if isinstance(body, dict):
        yield body
    if isinstance(body, dict | list) and levels:
        for item in body.values() if isinstance(body, dict) else body:
            yield from _objects(item, levels - 1)


def _codes(body: Any) -> Iterator[str]:
    for found in _objects(body):
        yield from (found[key].lower() for key in CODE_KEYS if isinstance(found.get(key), str))
        if (
            found.get("code") == 403
            and isinstance(facts := found.get("metadata"), dict)
            and "reasons" in facts
        ):
            yield "moderation"  # OpenRouter gives it no code of its own


def _wait_in_body(body: Any) -> float | None:
    """Google's form, as in "retryDelay": "37s"."""
    for found in _objects(body):
        with suppress(KeyError, ValueError, AttributeError):
            return _seconds(float(found["retryDelay"].removesuffix("s")))
    return None


def _wait_in_headers(headers: Any) -> float | None:
    """As a number or as a date."""
    with suppress(AttributeError, TypeError):
        named = {str(name).lower(): value for name, value in headers.items()}
        with suppress(KeyError, ValueError):
            return _seconds(float(named["retry-after-ms"]) / 1000)
        with suppress(KeyError, ValueError):
            return _seconds(float(named["retry-after"]))
        with suppress(KeyError, ValueError):
            return _seconds(parsedate_to_datetime(named["retry-after"]).timestamp() - time())
    return None


def _seconds(asked: float) -> float | None:
    return asked if 0 < asked < math.inf else None
