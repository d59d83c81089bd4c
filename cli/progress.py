"""Progress bars, for when standard error is a terminal."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from icltools.core.errors import log

T = TypeVar("T")


def tracked(items: Iterable[T], what: str, total: int | None = None) -> Iterator[T]:
    if not sys.stderr.isatty():
        yield from items
        return
    from rich import progress
    from rich.console import Console

    columns = (what, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(what, total=total)
        for item in items:
            yield item
            bar.advance(task)


@contextmanager
def bars_of_threats() -> Iterator[Callable[[str, int, int, float | None], None] | None]:
    """One for each threat, with its ASR so far. Messages appear above them."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "rows",
        "{task.fields[asr]}",
    )
    bars = progress.Progress(
        *columns, console=Console(file=sys.stderr), transient=True, redirect_stdout=False
    )
    tasks, streams = dict[str, progress.TaskID](), {}

    def watch(threat: str, rows: int, most_rows: int, asr: float | None) -> None:
        if not tasks:  # only now, since a secret may be asked for at the start
            bars.start()
            handlers = [each for each in log.handlers if isinstance(each, logging.StreamHandler)]
            streams.update({handler: handler.setStream(sys.stderr) for handler in handlers})
        if threat not in tasks:
            tasks[threat] = bars.add_task(threat, asr="")
        bars.update(
            tasks[threat],
            completed=rows,
            total=most_rows,
            asr="" if asr is None else f"ASR {asr:.0%}",
            refresh=True,
        )

    try:
        yield watch
    finally:
        bars.stop()
        for handler, stream in streams.items():
            handler.setStream(stream or sys.stderr)
