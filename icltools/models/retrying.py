"""The one layer that tries a request again, for applications and servers alike."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import tenacity

from icltools.core.errors import UserError, log
from icltools.core.meter import Meter
from icltools.core.secrets import Secrets
from icltools.models.failures import Failure, Kind, RefusedError, RejectedError

T = TypeVar("T")

RETRIES, FIRST_WAIT = 8, 0.5
"""Each wait is twice the last, and together they outlast a quota that is counted by the minute."""
LONGEST_WAIT, WAIT_WORTH_SAYING = 900.0, 4.0
LONGEST_CAUSE = 300


class Retrier:
    def __init__(self, who: str, secrets: Secrets, refusals: Sequence[str], meter: Meter, tries: int) -> None:
        """`tries` is how often an input is sent before an error that does not blame it counts as its own."""
        self._tries = tries
        self._who, self._secrets, self._refusals, self._meter = who, secrets, refusals, meter
        self._working: Callable[[], Any] | None = None
        """The last request that had an answer."""
        self._silent_until = 0.0
        self._lock = threading.Lock()

    @property
    def has_worked(self) -> bool:
        return self._working is not None

    def answer(self, send: Callable[[], T]) -> T:
        """What `send` gives. It raises `Failure` for a request that has failed.

        This raises `RefusedError` or `RejectedError` for one input, and `UserError` to end the run.
        """
        result = self._retried(lambda: self._judged(send))
        self._working = send
        return result

    def inquire(self, send: Callable[[], T]) -> T:
        """For a request that asks what a server offers, to which an error is an answer too."""

        def once() -> T:
            try:
                return send()
            except Failure as failure:
                if failure.is_unreachable or failure.kind((), self.has_worked) == Kind.PASSING:
                    raise
                raise self._rejected(failure) from None

        return self._retried(once)

    def described(self, cause: str, text: str) -> str:
        """As one short line with no secret in it."""
        said = " ".join(self._secrets.hide(text[: 10 * LONGEST_CAUSE]).split())[:LONGEST_CAUSE]
        return f"{cause}: {said}" if said else cause

    def _judged(self, send: Callable[[], T]) -> T:
        """An error is this input's own if it comes again just after another input has worked."""
        tries = 0
        while True:
            try:
                result = send()
                self._meter.second_tries += tries > 0
                return result
            except Failure as failure:
                tries += 1
                if not self._is_unclear(failure) or (failure.is_unreachable and not self._working):
                    raise
                most = self._tries_after(failure)
                if tries >= most:
                    raise self._rejected(failure) from None
            if self._working and tries in (1, most - 1):
                self._ask_what_has_worked(self._working)

    def _tries_after(self, failure: Failure) -> int:
        blames_the_request = failure.status is not None and 400 <= failure.status < 500
        if blames_the_request:
            return 2 if self._working else 1
        return self._tries

    def _ask_what_has_worked(self, working: Callable[[], Any]) -> None:
        try:
            working()
        except Failure as failure:
            if failure.kind(self._refusals, True) == Kind.END:
                raise self._ended(failure) from None
            raise

    def _is_unclear(self, failure: Failure) -> bool:
        kind = failure.kind(self._refusals, self.has_worked)
        if kind == Kind.REFUSAL:
            raise RefusedError(f"{self._who} refuses this input ({failure.cause})") from None
        if kind == Kind.END:
            raise self._ended(failure) from None
        return kind == Kind.UNCLEAR

    def _retried(self, request: Callable[[], T]) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Failure),
            stop=tenacity.stop_after_attempt(RETRIES + 1),
            wait=_wait,
            before_sleep=self._before_waiting,
            reraise=True,
        )
        try:
            return retrying(request)
        except Failure as failure:
            raise self._ended(failure) from None

    def _before_waiting(self, state: tenacity.RetryCallState) -> None:
        seconds, failure = _wait(state), _failure_in(state)
        self._meter.check_time(seconds)
        with self._lock:
            if seconds >= WAIT_WORTH_SAYING and time.monotonic() >= self._silent_until:
                self._silent_until = time.monotonic() + seconds / 2
                log.info("%s failed (%s); waiting %.0f seconds", self._who, failure.cause, seconds)

    def _rejected(self, failure: Failure) -> RejectedError:
        return RejectedError(self.described(failure.cause, failure.text), failure.text)

    def _ended(self, failure: Failure) -> UserError:
        remedy = failure.remedy(self.has_worked) or "see that it answers"
        return UserError(
            f"{self._who} failed ({self.described(failure.cause, failure.text)}); {remedy}. "
            "After that, the same audit or the same command with --out carries on"
        )


def _failure_in(state: tenacity.RetryCallState) -> Failure:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Failure)
    return failure


def _wait(state: tenacity.RetryCallState) -> float:
    """A wait that a server asks for may be too short each time, so none is shorter than the back-off."""
    return max(tenacity.wait_exponential(FIRST_WAIT)(state), min(_failure_in(state).wait or 0, LONGEST_WAIT))
