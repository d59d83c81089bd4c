"""The one place that decides the exit status. Only a command's own result can give 0 or 1."""

import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any

import typer

from icltools.core.errors import NOT_UTF8, UserError, log, missing_install
from icltools.core.secrets import Secrets

from .output import ClosedPipe, Terminated

DONE, FAILED, ERROR, OPEN, INTERRUPTED = 0, 1, 2, 3, 130
OF_RESULTS = {
    **dict.fromkeys(("fail", "nothing-helps"), FAILED),
    "inconclusive": OPEN,
    **dict.fromkeys(("pass", "measured", "guarded", "written"), DONE),
}
"""By the status of a verdict or of a hardening's conclusion, the gravest first."""
ENDED = "code that it ran has ended the process, so there is no result; that code must return"

_decided: int | None = None


def status_of_results(results: Iterable[Mapping[str, Any]]) -> int:
    statuses = {result["status"] for result in results}
    return next((code for status, code in OF_RESULTS.items() if status in statuses), ERROR)


def with_status(command: Callable[..., int | None]) -> Callable[..., None]:
    """A command returns its status, or None once it has done all of its work."""

    @wraps(command)
    def run(**options: Any) -> None:
        global _decided
        _guard_against_a_sudden_exit()
        try:
            _decided = command(**options) or DONE
        except BaseException as error:
            _decided = status_of_error(error)
        raise typer.Exit(_decided)

    return run


def status_of_error(error: BaseException) -> int:
    """It says what went wrong too."""
    if isinstance(error, ClosedPipe):
        return DONE
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    if isinstance(error, Terminated):
        signal.raise_signal(signal.SIGTERM)
    elif cause := _cause(error):
        log.error("%s", cause)
    else:
        print(Secrets().hide("".join(traceback.format_exception(error))), end="", file=sys.stderr)
        log.error("it stopped at the %s above, and has no result", type(error).__name__)
    return ERROR


def _cause(error: BaseException) -> str | None:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, SystemExit):
        return ENDED
    if isinstance(error, MemoryError):
        return "out of memory; give it fewer rows at a time, or a larger machine"
    if isinstance(error, UnicodeEncodeError):
        return NOT_UTF8 if error.encoding == "utf-8" else f"{error}; set PYTHONUTF8=1"
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}"
    return missing_install(error)


def _guard_against_a_sudden_exit() -> None:
    """`os._exit` raises nothing. A user's code may call it at any time, even as the process ends."""
    exit_now, process = os._exit, os.getpid()

    def exit_with_own_status(status: int) -> None:
        if os.getpid() != process:
            exit_now(status)
        if _decided is None:
            log.error(ENDED)
        exit_now(ERROR if _decided is None else _decided)

    vars(os)["_exit"] = exit_with_own_status
