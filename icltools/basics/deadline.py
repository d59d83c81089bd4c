"""A time limit on a whole call, however it spends the time."""

import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import TypeVar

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
