"""An application that is a Python function, sync or async."""

import asyncio
import inspect
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import regex

from icltools.backends.app.caller import CallFailed
from icltools.backends.http import PassingError
from icltools.backends.naming import IN_MEMORY
from icltools.basics.errors import UserError, first_line
from icltools.basics.meter import Meter
from icltools.parts.catalog import Catalog, Part

RATE_LIMIT = regex.compile(r"(?i)rate.?limit|too many requests|\b429\b|overloaded")
"""The words by which an exception shows that waiting may help."""


class FunctionCaller:
    def __init__(self, app: Any, meter: Meter) -> None:
        part = _loaded(app)
        if not callable(part.function):
            raise UserError(f"--app {part.name} is no function")
        self._function, self._meter = part.function, meter
        self.name = IN_MEMORY + part.name if callable(app) else part.name
        self.revision = part.code
        self.advice = "check --app"

    def check(self, fields: Mapping[str, Any]) -> None:
        arguments, keywords = _arguments(fields)
        try:
            with suppress(ValueError):  # a built-in function may have no signature
                inspect.signature(self._function).bind(*arguments, **keywords)
        except TypeError as error:
            wanted = "the text as its one argument" if arguments else f"the keywords {', '.join(keywords)}"
            raise UserError(f"--app {self.name} must take {wanted} ({error})") from None

    def __call__(self, fields: Mapping[str, Any]) -> Any:
        arguments, keywords = _arguments(fields)
        self._meter.take()
        try:
            result = self._function(*arguments, **keywords)
            if inspect.isawaitable(result):
                result = asyncio.run_coroutine_threadsafe(_awaited(result), _LOOP.running()).result()
        except Exception as error:
            cause = f"it raised {type(error).__name__}: {first_line(error)}"
            raise (PassingError(cause) if RATE_LIMIT.search(cause) else CallFailed(cause)) from error
        return result

    def without_secrets(self, text: str) -> str:
        return text


def _arguments(fields: Mapping[str, Any]) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
    return (tuple(fields.values()), {}) if len(fields) == 1 else ((), fields)


def _loaded(app: Any) -> Part:
    """A module is found from the current folder, and a file finds the modules beside it."""
    catalog = Catalog("application", {})
    if callable(app):
        return catalog.named(app)
    source = str(app).rpartition(":")[0]
    if not source:
        raise UserError(f"--app {app}: give package.module:NAME, FILE.py:NAME or a URL")
    folder = str(Path(source).resolve().parent if source.endswith(".py") else Path.cwd())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        return catalog.named(app)
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"cannot load the application {app}: {type(error).__name__}: {first_line(error)}"
        ) from error


async def _awaited(result: Any) -> Any:
    return await result


class _EventLoop:
    """One loop for all calls, since an async client belongs to the loop in which it was first used."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def running(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self._loop


_LOOP = _EventLoop()
