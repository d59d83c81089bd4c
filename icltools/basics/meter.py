"""Counts the requests that leave, so that a cap on them holds whatever is retried or runs at once."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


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
