"""Caps on the requests that leave and on the time, which hold whatever is retried or runs at once."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import copy_context
from typing import TypeVar


class OutOfRequests(Exception):
    """The next request would pass the cap, and has not been sent."""

    what, remedy = "the requests ran out", "raise --max-requests"


class OutOfTime(OutOfRequests):
    what, remedy = "the time ran out", "raise --max-time"


class Meter:
    def __init__(self) -> None:
        self.count = 0
        self.second_tries = 0
        """The inputs that got an error other than a rate limit, and then an answer."""
        self._last_allowed: int | None = None
        self._deadline = math.inf
        self._lock = threading.Lock()

    def take(self, requests: int = 1) -> None:
        """Call this just before the requests are sent."""
        self.check_time()
        with self._lock:
            if self._last_allowed is not None and self.count + requests > self._last_allowed:
                raise OutOfRequests
            self.count += requests

    def check_time(self, seconds_needed: float = 0) -> None:
        if self.seconds_left <= seconds_needed:
            raise OutOfTime

    @property
    def left(self) -> int | None:
        return None if self._last_allowed is None else self._last_allowed - self.count

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @contextmanager
    def capped(self, most: int | None, deadline: float = math.inf) -> Iterator[None]:
        """`deadline` is a reading of `time.monotonic`."""
        self._last_allowed, self._deadline = None if most is None else self.count + most, deadline
        try:
            yield
        finally:
            self._last_allowed, self._deadline = None, math.inf


T = TypeVar("T")

RINGS_AGAIN = 1.0
"""In seconds, for code that catches everything."""


class Overdue(BaseException):
    """The call did not end in time. It is no `Exception`, so that the call's own handlers let it through."""


def in_a_thread(seconds: float, call: Callable[[], T]) -> T:
    """A call that is overdue is left to itself, and keeps no process from ending."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], daemon=True).start()
    if not wait([outcome], seconds).done:
        raise Overdue
    return outcome.result()


def in_place(seconds: float, call: Callable[[], T]) -> T:
    """For a user's code, whose objects may work only in the thread that made them.

    A signal can interrupt the main thread alone, so any other hands the call to a new one.
    """
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "setitimer"):
        return in_a_thread(seconds, call)
    has_rung, has_ended = False, False

    def ring(*_: object) -> None:
        nonlocal has_rung
        if not has_ended:
            has_rung = True
            raise Overdue

    started, others_handler = time.monotonic(), signal.signal(signal.SIGALRM, ring)
    others_delay, others_interval = signal.getitimer(signal.ITIMER_REAL)
    try:
        signal.setitimer(signal.ITIMER_REAL, max(seconds, 1e-3), RINGS_AGAIN)
        result = call()
    finally:
        has_ended = True
        delay = others_delay and max(others_delay - (time.monotonic() - started), 1e-3)
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, others_handler or signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, delay, others_interval)
    if has_rung:  # what it returned is its handler's, and no answer
        raise Overdue
    return result
