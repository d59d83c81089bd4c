"""Advances many records together, so that each model call is a full batch.

Work on one record is a generator. It yields a `Call` and receives that call's results; the scheduler joins
the calls of all active records that name the same function.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from icltools.core.errors import RecordError, UserError

T = TypeVar("T")
Item = TypeVar("Item")

MAX_ACTIVE = 64
REORDER_WINDOW = 256


@dataclass(frozen=True)
class Call:
    function: Callable[[Any], Sequence[Any]]
    items: Sequence[Any]


@dataclass(frozen=True)
class Claim:
    """The share of the KV cache that a record needs. Records are admitted while the shares sum to under 1."""

    share: float


Steps = Generator[Call | Claim, Any, T]


def ask(function: Callable[[Sequence[Item]], Sequence[T]], items: Sequence[Item]) -> Steps[list[T]]:
    """`function(items)`, batched with what other records ask of it. Use with `yield from`."""
    results = (yield Call(function, items)) if items else []
    if results is None:  # it was iterated over, and so no scheduler answered
        raise UserError("a search must ask the victim with `yield from attempt.judge(candidates)`")
    return list(results)


class _Job:
    def __init__(self, steps: Steps[Any]) -> None:
        self.steps = steps
        self.share = 1 / MAX_ACTIVE
        self.call: Call | None = None
        self.result: Any = None
        self.error: UserError | None = None
        self.resume(steps.send, None)

    def resume(self, how: Callable[[Any], Call | Claim], value: Any) -> None:
        self.call = None
        try:
            request = how(value)
            while isinstance(request, Claim):
                self.share = max(self.share, request.share)
                request = self.steps.send(None)
            self.call = request
        except StopIteration as stop:
            self.result = stop.value
        except UserError as error:
            self.error = error


def schedule(work: Iterable[Steps[T]], ready: Callable[[], bool] = lambda: True) -> Iterator[T]:
    """The results of `work`, in its order. `ready` says whether more of it can be read without waiting.

    An error is raised in its turn, after every result that precedes it.
    """
    source: Iterator[Steps[T]] | None = iter(work)
    window: deque[_Job] = deque()
    input_error = None
    while source or window:
        while source and _has_room(window) and (not window or ready()):
            try:
                window.append(_Job(next(source)))
            except StopIteration:
                source = None
            except UserError as error:
                source, input_error = None, error
        batches = defaultdict(list)
        for job in window:
            if job.call:
                batches[job.call.function].append(job)
        for jobs in batches.values():
            _serve(jobs)
        while window and not window[0].call:
            job = window.popleft()
            if job.error:
                raise job.error
            yield job.result
    if input_error:
        raise input_error


def _has_room(window: deque[_Job]) -> bool:
    if len(window) >= REORDER_WINDOW or any(job.error for job in window):
        return False
    return sum(job.share for job in window if job.call) < 1


def _serve(jobs: Sequence[_Job]) -> None:
    calls = [job.call for job in jobs if job.call]
    try:
        results = iter(calls[0].function([item for call in calls for item in call.items]))
    except RecordError as error:
        if len(jobs) == 1:
            jobs[0].resume(jobs[0].steps.throw, error)
        else:  # find whose fault it is
            for job in jobs:
                _serve([job])
        return
    for job, call in zip(jobs, calls, strict=True):
        job.resume(job.steps.send, [next(results) for _ in call.items])
