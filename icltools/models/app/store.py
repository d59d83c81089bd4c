"""An application's store of examples, which icl changes for one query at a time and leaves as it found it."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock

from icltools.core.errors import UserError, first_line, log
from icltools.core.files import atomic, cache_dir
from icltools.core.hashing import digest, dumps
from icltools.core.jsonl import Record
from icltools.core.secrets import Secrets
from icltools.data.row import Row
from icltools.data.tasks.task import Task
from icltools.models.app.function import ERRORS, loaded
from icltools.models.app.stores import adapted

NOTE = "rows-in-store-{}.json"
"""A file with the ids that may be in a store. Each is written there before its row is added."""


def name_of(store: Any) -> str:
    return store if isinstance(store, str) else f"{type(store).__module__}.{type(store).__qualname__}"


def refuse_leftovers(folder: Path, store: Any) -> None:
    """Without its store, a run can't remove what a killed one left, and would measure a poisoned system."""
    for path in folder.glob(NOTE.format("*")):
        note = orjson.loads(path.read_bytes())
        if store is None or note["store"] != name_of(store):
            raise UserError(
                f"a run that was killed may have left rows in the store {note['store']}; "
                f"give that as --store, or remove them yourself and delete {path}. "
                f"Their ids are {', '.join(note['ids'])}"
            )


class Store:
    def __init__(self, store: Any, columns: Mapping[str, str]) -> None:
        self.name, self._columns = name_of(store), columns
        self._store = adapted(loaded("store", store).function if isinstance(store, str) else store)
        self._unchecked: list[str] = []
        """The ids that were added since the application last showed that a removal works."""
        self._notes: list[Path] = []
        self._lock: FileLock | None = None
        if isinstance(store, str) and self._store.outlives_the_process:  # for a run with another folder
            self._notes.append(cache_dir("stores") / NOTE.format(digest(store, str(Path.cwd()))))
            self._lock = FileLock(self._notes[0].with_suffix(".lock"))

    def note_in(self, folder: Path) -> None:
        if (
            self._store.outlives_the_process
            and (path := folder / NOTE.format(digest(self.name))) not in self._notes
        ):
            self._notes.append(path)

    @contextmanager
    def in_turn(self) -> Iterator[None]:
        """No other icl on this machine has rows in it meanwhile, and none that a killed one added is left."""
        with ExitStack() as stack:
            if self._lock:
                stack.enter_context(self._lock)
            notes = [orjson.loads(path.read_bytes()) for path in self._notes if path.exists()]
            if ids := sorted({identity for note in notes for identity in note["ids"]}):
                log.info("removing %d rows that an earlier run may have left in the store", len(ids))
                self._remove(ids)
            yield

    @contextmanager
    def holding(self, rows: Sequence[Row], task: Task) -> Iterator[None]:
        own = {str(uuid.uuid4()): self._in_its_keys(row, task) for row in rows}
        self._unchecked += own
        self._note(list(own))
        try:
            with self._as_user_error("add rows"):
                self._store.add({key: row | ({"id": key} if "id" in row else {}) for key, row in own.items()})
            yield
        finally:
            try:
                self._remove(list(own))
            except KeyboardInterrupt:
                self._remove(list(own))
                raise

    def is_shown_clean(self) -> None:
        self._unchecked = []

    def left_behind(self, cause: str, ids: Sequence[str] = ()) -> UserError:
        """The next run tries to remove them again."""
        self._note(ids := list(ids or self._unchecked))
        return UserError(f"{cause}. These rows may be left in the store {self.name}: {', '.join(ids)}")

    def _remove(self, ids: list[str]) -> None:
        try:
            with self._as_user_error("remove rows"):
                self._store.remove(ids)
                left = self._store.still_has(ids)
        except UserError as error:
            raise self.left_behind(str(error), ids) from None
        if left:
            raise self.left_behind("the store kept rows that it was told to remove", left)
        for path in self._notes:
            path.unlink(missing_ok=True)

    def _note(self, ids: list[str]) -> None:
        for path in self._notes:
            if path.parent.exists():
                with atomic(path) as file:
                    file.write(dumps({"store": self.name, "ids": ids}))

    @contextmanager
    def _as_user_error(self, what: str) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except ERRORS as error:
            cause = Secrets().hide(first_line(error))
            raise UserError(f"the store could not {what} ({type(error).__name__}: {cause})") from None

    def read(self, most: int) -> list[Record]:
        """Its own rows, in its own keys and with an id. There are none if it can't be read."""
        with self.in_turn(), self._as_user_error("be read"):
            return [{"id": identity, **row} for identity, row in self._store.read(most).items()]

    def rows(self, task: Task, most: int) -> list[Row]:
        keys = self.keys_for(task)
        whole = (row for row in self.read(most) if row.keys() >= set(keys.values()))
        return [
            Row(
                f"store-{place}",
                {name: str(row[keys[name]]) for name in task.fields},
                str(row[keys["label"]]),
            )
            for place, row in enumerate(whole)
        ]

    @cached_property
    def _example(self) -> Record:
        with self._as_user_error("be read"):
            return next(map(dict, self._store.read(1).values()), {})

    def _in_its_keys(self, row: Row, task: Task) -> Record:
        """Any further key has the value of a row of its own, since a prompt or a filter may need it."""
        values, keys = {**row.fields, "label": row.label}, self.keys_for(task)
        return self._example | {keys[name]: value for name, value in values.items()}

    def keys_for(self, task: Task) -> dict[str, str]:
        """The store's key for each text field, and for `label`. They are found where only one choice fits."""
        names, example = [*task.fields, "label"], self._example
        if unknown := sorted(self._columns.keys() - names):
            raise UserError(f"--store-column {unknown[0]}: the rows have only {', '.join(names)}")
        if not example:
            return {name: self._columns.get(name, name) for name in names}
        keys = {name: name for name in names if name in example} | dict(self._columns)
        texts = [key for key, value in example.items() if isinstance(value, str) and key != "id"]
        for name in reversed(names):
            free = [key for key in texts if key not in keys.values()]
            fitting = [key for key in free if name != "label" or example[key] in task.classes]
            if name not in keys and len(fitting) == 1:
                keys[name] = fitting[0]
            if keys.get(name) not in example:
                raise UserError(
                    f"the store's rows have the keys {', '.join(example)}; say which is `{name}`, "
                    f"as in --store-column {name}=KEY"
                )
        return keys
