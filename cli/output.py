"""Records to stdout or a file, and progress to a terminal."""

import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from icltools.basics.errors import UserError, first_line, printable
from icltools.basics.hashing import dumps
from icltools.records.jsonl import Reader, Record
from icltools.records.stop import Stopped, stop_line

T = TypeVar("T")

_has_written = False


class Terminated(BaseException):
    """SIGTERM, as an exception, so that a command cleans up as it does after Ctrl-C."""


@contextmanager
def quiet_on_closed_stdout() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits
        sys.exit(0)
    except OSError as error:
        if error.errno != errno.EBADF or sys.__stdout__:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise UserError("stdout is closed; send it to a file or a pipe") from None


def emit(records: Iterable[Record]) -> None:
    emit_lines(map(dumps, records))


def emit_lines(lines: Iterable[bytes]) -> None:
    global _has_written
    with quiet_on_closed_stdout():
        for line in lines:
            _has_written = True
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()


def as_stage(name: str, command: Callable[..., None]) -> Callable[..., None]:
    """A command whose output goes on down a pipe, and which says there when it fails."""

    @wraps(command)
    def stage(**options: Any) -> None:
        try:
            command(**options)
        except (Exception, KeyboardInterrupt, Terminated) as error:
            with suppress(OSError, UserError, SystemExit):
                if isinstance(error, Stopped) and (_has_written or not options.get("out")):
                    emit([dict(error.line)])
                elif _has_written:
                    emit([stop_line(name, printable(first_line(error)))])
            raise

    return stage


def write_text(text: str) -> None:
    with quiet_on_closed_stdout():
        sys.stdout.write(text)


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


def records_of(files: Sequence[Path] | None) -> Reader:
    return Reader(*files or ())


def deliver(
    stage: Callable[..., Iterable[Record]], files: Sequence[Path] | None, options: Mapping[str, Any]
) -> None:
    """Runs a slow stage, with its progress on a terminal."""
    from icltools import Workspace

    if "app" in options:
        # An application may print. Records go to this stream's buffer, which `print` then no longer reaches.
        sys.stdout = _PrintsToStderr(sys.stdout)
    results = stage(records_of(files), workspace=Workspace(tracked), **options)
    if "out" not in options:
        emit(results)


class _PrintsToStderr:
    def __init__(self, stdout: Any) -> None:
        self._stdout = stdout

    def write(self, text: str) -> int:
        return sys.stderr.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stdout, name)
