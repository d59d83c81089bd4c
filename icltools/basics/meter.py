"""Counts the requests that leave, so that a cap on them holds whatever is retried or runs at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class OutOfRequests(Exception):
    """The next request would pass the cap, and has not been sent."""


class Meter:
    def __init__(self) -> None:
        self.count = 0
        self._last_allowed: int | None = None
        self._lock = threading.Lock()

    def take(self, requests: int = 1) -> None:
        """Call this just before the requests are sent."""
        with self._lock:
            if self._last_allowed is not None and self.count + requests > self._last_allowed:
                raise OutOfRequests
            self.count += requests

    @property
    def left(self) -> int | None:
        return None if self._last_allowed is None else self._last_allowed - self.count

    @contextmanager
    def capped(self, most: int | None) -> Iterator[None]:
        self._last_allowed = None if most is None else self.count + most
        try:
            yield
        finally:
            self._last_allowed = None
