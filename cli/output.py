"""Records to stdout or a file, and progress to a terminal."""

import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from functools import wraps
from pathlib import Path
from typing import Any, TextIO, TypeVar

from icltools.core.errors import UserError, first_line, printable
from icltools.core.hashing import dumps
from icltools.core.jsonl import Reader, Record, Stopped, stop_line
from icltools.core.secrets import Secrets

from .flags import refuse_repeats
from .progress import tracked

T = TypeVar("T")

_has_written = False
_real_stdout: TextIO | None = None


class Terminated(BaseException):
    """SIGTERM, as an exception, so that a command cleans up as it does after Ctrl-C."""


class ClosedPipe(BaseException):
    """The reader of stdout has left, as `head` does."""


@contextmanager
def quiet_on_closed_stdout() -> Iterator[None]:
    stdout = _real_stdout or sys.stdout
    try:
        yield
        stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())  # Python flushes again as it exits
        raise ClosedPipe from None
    except OSError as error:
        if error.errno != errno.EBADF or sys.__stdout__:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())
        raise UserError("stdout is closed; send it to a file or a pipe") from None


@contextmanager
def apart_from_stdout() -> Iterator[None]:
    """Inside, a user's code prints to stderr, even from a subprocess. Only `emit` reaches stdout."""
    global _real_stdout
    stdout, descriptor = sys.stdout, sys.stdout.fileno()
    with (
        os.fdopen(os.dup(descriptor), "w") as real,
        # A stream of its own, so that closing it silences no message.
        os.fdopen(os.dup(sys.stderr.fileno()), "w", buffering=1, errors="backslashreplace") as theirs,
        redirect_stdout(theirs),
    ):
        os.dup2(sys.stderr.fileno(), descriptor)
        _real_stdout = real
        try:
            yield
        finally:
            stdout.flush()
            os.dup2(real.fileno(), descriptor)
            _real_stdout = None


def emit(records: Iterable[Record]) -> None:
    emit_lines(map(dumps, records))


def emit_lines(lines: Iterable[bytes]) -> None:
    global _has_written
    for line in lines:
        _has_written = True
        with quiet_on_closed_stdout():
            (_real_stdout or sys.stdout).buffer.write(line)


def as_stage(name: str, command: Callable[..., None]) -> Callable[..., None]:
    """A command whose output goes on down a pipe, and which says there when it fails."""

    @wraps(command)
    def stage(**options: Any) -> None:
        try:
            command(**options)
        except (Exception, KeyboardInterrupt, SystemExit, Terminated) as error:
            with suppress(OSError, UserError, ClosedPipe):
                if isinstance(error, Stopped) and (_has_written or not options.get("out")):
                    emit([dict(error.line)])
                elif _has_written:
                    emit([stop_line(name, printable(Secrets().hide_keys(first_line(error))))])
            raise

    return stage


def write_text(text: str) -> None:
    with quiet_on_closed_stdout():
        sys.stdout.write(text)


def records_of(files: Sequence[Path] | None) -> Reader:
    return Reader(*files or ())


def deliver(
    stage: Callable[..., Iterable[Record]], files: Sequence[Path] | None, options: Mapping[str, Any]
) -> None:
    """Runs a slow stage, with its progress on a terminal."""
    from icltools import Workspace

    refuse_repeats("--app")
    with apart_from_stdout():
        results = stage(records_of(files), workspace=Workspace(tracked), **options)
        if "out" not in options:
            emit(results)
