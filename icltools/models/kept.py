"""Replies that were paid for, kept beside `--out` until the run is whole."""

import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import orjson

from icltools.core.errors import UserError, log

RECHECKS = 4
"""How many of an earlier run's replies are asked again before the others are trusted."""


class KeptReplies:
    """A table of JSON values by key, which several threads may use."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.RLock()
        self._of_this_run: set[str] = set()
        self._rechecks_left = RECHECKS
        try:
            self._table = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        except sqlite3.Error as error:
            raise self._failure(error) from None
        self._run("PRAGMA synchronous=OFF")
        self._run("CREATE TABLE IF NOT EXISTS replies (key PRIMARY KEY, reply)")

    def recall(self, key: str, ask: Callable[[], Any], alike: Callable[[Any, Any], bool]) -> tuple[Any, bool]:
        """A kept reply or None, and whether an earlier run paid for it and no record has been billed yet.

        The first few of an earlier run are asked again. If the answers have changed, all are dropped.
        """
        with self._lock:
            row = self._run("SELECT reply FROM replies WHERE key = ?", key)
            if not row or key in self._of_this_run:
                return row and orjson.loads(row[0]), False
            kept = orjson.loads(row[0])
            if self._rechecks_left:
                self._rechecks_left -= 1
                if not alike(kept, fresh := ask()) and alike(fresh, ask()):
                    log.warning("the answers have changed since the last run, so its replies are not used")
                    self._run("DELETE FROM replies")
                    return None, False
            self._of_this_run.add(key)
            return kept, True

    def put(self, key: str, reply: Any) -> None:
        self._of_this_run.add(key)
        self._run("INSERT OR REPLACE INTO replies VALUES (?, ?)", key, orjson.dumps(reply))

    def close(self) -> None:
        # Not under the lock: a thread that is checking a reply may hold that while its request hangs.
        self._table.close()

    def _run(self, statement: str, *values: Any) -> Any:
        with self._lock:
            try:
                return self._table.execute(statement, values).fetchone()
            except sqlite3.Error as error:
                raise self._failure(error) from None

    def _failure(self, error: sqlite3.Error) -> UserError:
        return UserError(f"{self._path}: cannot keep the replies there ({error}); remove it")
