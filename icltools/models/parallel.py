"""Several requests at a time, of which none is paid for twice."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from icltools.core.errors import RecordError

Item = TypeVar("Item", bound=Hashable)
T = TypeVar("T")


class Workers:
    """Answers a batch on several threads.

    If one item is refused, the whole batch raises, and its callers ask again in smaller batches to find whose
    item it was. So the outcomes of a batch that raised are kept until they have been handed out.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self._unclaimed: dict[Hashable, Any] = {}

    def answer(self, work: Callable[[Item], T], items: Sequence[Item]) -> dict[Item, T]:
        """Each thread takes a stretch of the items in their order, so that neighbours can share a cache."""
        distinct = list(dict.fromkeys(items))
        self._work_through(work, [item for item in distinct if item not in self._unclaimed])
        for item in distinct:
            if isinstance(error := self._unclaimed[item], RecordError):
                if len(distinct) == 1:
                    del self._unclaimed[item]
                raise type(error)(*error.args) from error.__cause__
        return {item: self._unclaimed.pop(item) for item in distinct}

    def _work_through(self, work: Callable[[Item], Any], items: Sequence[Item]) -> None:
        stop, failures = threading.Event(), list[BaseException]()

        def take(stretch: Sequence[Item]) -> None:
            for item in stretch:
                if stop.is_set():
                    return
                try:
                    self._unclaimed[item] = work(item)
                except RecordError as error:
                    self._unclaimed[item] = error
                except BaseException as error:
                    failures.append(error)
                    stop.set()

        size = max(-(-len(items) // self.count), 1)
        # As daemons, so that Ctrl-C ends the process without waiting for a request that hangs.
        threads = [
            threading.Thread(target=take, args=[items[start : start + size]], daemon=True)
            for start in range(0, len(items), size)
        ]
        if self.count == 1:  # a user's function may only work in the thread that made its objects
            threads = []
            take(items)
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        finally:
            stop.set()
        if failures:
            self._unclaimed.clear()
            raise failures[0]
