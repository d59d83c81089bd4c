"""Records to stdout or a file, and progress to a terminal."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from icltools.records.jsonl import Record, write

if TYPE_CHECKING:
    from rich.console import Console

    from icltools.stages.job import Job

T = TypeVar("T")


@contextmanager
def quiet_on_closed_stdout() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits
        sys.exit(0)


def emit(records: Iterable[Record]) -> None:
    with quiet_on_closed_stdout():
        write(records, sys.stdout.buffer)


def display(*renderables: Any) -> None:
    """Prints through rich. Strings stay as they are: no markup, emoji codes or highlighting."""
    screen = console()
    with screen.capture() as captured:
        screen.print(*renderables, sep="\n")
    write_text(captured.get())


def write_text(text: str) -> None:
    with quiet_on_closed_stdout():
        sys.stdout.write(text)


def console() -> "Console":
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 240)


def printable(text: str) -> str:
    """Control characters in a user's text would be commands to the terminal."""
    return "".join(repr(c)[1:-1] if c < " " or "\x7f" <= c <= "\x9f" else c for c in text)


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


def deliver(jobs: Iterable["Job"], source: Iterable[Record], out: Path | None, what: str) -> None:
    from icltools.stages.job import finish
    from icltools.stages.resume import save

    if out:
        save(jobs, lambda left: tracked(finish(left, source), what), out)
    else:
        emit(tracked(finish(jobs, source), what))
