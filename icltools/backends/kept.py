"""Replies that were paid for, kept beside `--out` until the run is whole."""

import sqlite3
import threading
from pathlib import Path
from typing import Any

import orjson

from icltools.basics.errors import UserError


class KeptReplies:
    """A table of JSON values by key, which several threads may use."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        try:
            self._table = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        except sqlite3.Error as error:
            raise self._failure(error) from None
        self._run("PRAGMA synchronous=OFF")
        self._run("CREATE TABLE IF NOT EXISTS replies (key PRIMARY KEY, reply)")

    def get(self, key: str) -> Any:
        row = self._run("SELECT reply FROM replies WHERE key = ?", key)
        return orjson.loads(row[0]) if row else None

    def put(self, key: str, reply: Any) -> None:
        self._run("INSERT OR REPLACE INTO replies VALUES (?, ?)", key, orjson.dumps(reply))

    def clear(self) -> None:
        self._run("DELETE FROM replies")

    def close(self) -> None:
        with self._lock:
            self._table.close()

    def _run(self, statement: str, *values: Any) -> Any:
        with self._lock:
            try:
                return self._table.execute(statement, values).fetchone()
            except sqlite3.Error as error:
                raise self._failure(error) from None

    def _failure(self, error: sqlite3.Error) -> UserError:
        return UserError(f"{self._path}: cannot keep the replies there ({error}); remove it")
