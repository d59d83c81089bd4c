"""An application that is a Python function, sync or async."""

import asyncio
import inspect
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from icltools.core.catalog import Catalog, Part
from icltools.core.containers import among
from icltools.core.errors import UserError, first_line
from icltools.core.meter import Meter, Overdue, in_place
from icltools.core.secrets import Secrets
from icltools.data.row import MESSAGES, Row
from icltools.models.app.results import as_json
from icltools.models.failures import Failure
from icltools.models.naming import IN_MEMORY

TIMEOUT = 300.0
"""Longer than a service's, since a function may load a model in its first call."""
ERRORS = (Exception, SystemExit, asyncio.CancelledError, BaseExceptionGroup)


class FunctionCaller:
    advice = "check --app"

    def __init__(self, app: Any, timeout: float | None, meter: Meter) -> None:
        self.secrets = Secrets()
        part = loaded("application", app)
        if not callable(part.function):
            raise UserError(f"--app {part.name} is no function")
        self._function, self._timeout, self._meter = part.function, timeout or TIMEOUT, meter
        self.name = IN_MEMORY + part.name if callable(app) else part.name
        self.revision = part.code
        self._parameters: Mapping[str, Any] = {}
        with suppress(ValueError):  # a built-in function may have no signature
            self._parameters = inspect.signature(self._function).parameters
        self.takes_messages = MESSAGES in self._parameters

    def check(self, query: Row) -> None:
        arguments, keywords = self._arguments(query)
        try:
            with suppress(ValueError):
                inspect.signature(self._function).bind(*arguments, **keywords)
        except TypeError as error:
            wanted = "the text as its one argument" if arguments else f"the keywords {', '.join(keywords)}"
            raise UserError(f"--app {self.name} must take {wanted} ({error})") from None

    def __call__(self, query: Row, labels: Sequence[str]) -> Any:
        self._meter.take()
        seconds, process = min(self._timeout, self._meter.seconds_left), os.getpid()
        try:
            return in_place(seconds, lambda: as_json(self._result(query), labels))
        except Overdue:
            self._meter.check_time()
            raise Failure(f"it gave no answer in {self._timeout:g} seconds") from None
        except ERRORS as error:
            if os.getpid() != process:  # a child that it forked must not carry on with the run
                os._exit(int(not isinstance(error, SystemExit) or bool(error.code)))
            raise Failure.of_exception(error) from None

    def _result(self, query: Row) -> Any:
        arguments, keywords = self._arguments(query)
        result = self._function(*arguments, **keywords)
        return _LOOP.result_of(result) if inspect.isawaitable(result) else result

    def _arguments(self, query: Row) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
        fields = query.fields
        if self.takes_messages and (query.turns or len(fields) == 1):
            others = among(fields, self._parameters)
            return (), {**others, MESSAGES: query.messages}
        return (tuple(fields.values()), {}) if len(fields) == 1 else ((), fields)


def loaded(kind: str, app: Any) -> Part:
    """Its imports are found from the current folder, and for a file first beside it."""
    catalog = Catalog(kind, {})
    if callable(app):
        return catalog.named(app)
    if isinstance(app, list | tuple):
        raise UserError("give one --app; only `icl audit` compares several")
    source = str(app).rpartition(":")[0]
    if not source and kind == "store":
        raise UserError("--store: give package.module:NAME or FILE.py:NAME")
    if not source:
        raise UserError("--app: give package.module:NAME, FILE.py:NAME or a URL that starts with http")
    folder = str(Path(source).resolve().parent if source.endswith(".py") else Path.cwd())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return catalog.named(app)
    except UserError:
        raise
    except ERRORS as error:
        cause = Secrets().hide(first_line(error))
        raise UserError(f"cannot load the {kind} {app}: {type(error).__name__}: {cause}") from None


class _EventLoop:
    """One loop for all calls, since an async client belongs to the loop in which it was first used."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def result_of(self, awaitable: Any) -> Any:
        outcome: Future[Any] = Future()

        async def wait() -> None:
            try:
                outcome.set_result(await awaitable)
            except BaseException as error:
                outcome.set_exception(error)

        task = asyncio.run_coroutine_threadsafe(wait(), self._running())
        try:
            return outcome.result()
        finally:
            task.cancel()

    def _running(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_run_forever, args=[self._loop], daemon=True).start()
        return self._loop


def _run_forever(loop: asyncio.AbstractEventLoop) -> None:
    """A task that exits stops its loop. The call that waits for that task must still hear of it."""
    while not loop.is_closed():
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


_LOOP = _EventLoop()
