"""A guard at work. It wraps the same running system that the audit attacks, with the caller's model in it."""

import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any, overload

import orjson

from icltools.core.errors import RecordError, UserError
from icltools.data.ingest.chats import last_exchange, turns_asked
from icltools.data.row import CHOICES, Row, choice_texts
from icltools.data.tasks.example import Example
from icltools.guard.asking import Ask, Item, item_for, items_for, predictions_from, query_item, results_of
from icltools.guard.folder import StoredGuard, damaged, read_guard
from icltools.models.app.results import as_json
from icltools.system.workspace import Workspace

Query = str | Mapping[str, Any] | list[Any]
"""A text; the messages of a conversation; or for a task with several fields, the text of each by its name."""

WARM_UP = "Caf\u00e9 mispeled w\u043erds"
"""A text that makes the filters read all their tables, so that no user's query waits for that."""

_LOCK = threading.RLock()
"""A fork waits for it, so that no child inherits a lock whose holder is not there."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


def load(folder: str | PathLike[str]) -> "Guard":
    """Open the folder that `icl harden` wrote. Raises `icltools.UserError` if it is damaged or too new."""
    stored = read_guard(Path(folder))
    if missing := [library for library in stored.libraries if not find_spec(library)]:
        raise UserError(f"the guard {folder} needs {' and '.join(missing)}; install the whole of icltools")
    try:
        return Guard(stored)
    except UserError as error:
        if stored.libraries:  # a helper model may just be out of reach
            raise
        raise damaged(stored.path, error) from None


class Guard:
    """Any number of threads may share one. They take turns in it, but not while they wait for a model."""

    def __init__(self, stored: StoredGuard) -> None:
        stored.lend_files(workspace := Workspace())
        self._system, self._running = stored.system, workspace.start(stored.system)
        example = self._running.example(Row("", dict.fromkeys(self._system.task.fields, WARM_UP), ""))
        self._running.voters(*self._running.with_demos([example]))
        if self._system.trained_on:
            self._running.victim(example)  # which loads the model

    @overload
    def check(self, text: str) -> str | None: ...
    @overload
    def check(self, text: Mapping[str, Any]) -> dict[str, Any] | None: ...
    @overload
    def check(self, text: list[Any]) -> list[Any] | None: ...
    def check(self, text: Query) -> Query | None:
        """The mended text, or None if it is refused. A vote is no part of this: `classify` has that."""
        example = self._running.example(self._row(text))
        with _LOCK:
            mended = self._running.mended(example)
        if mended is None:
            return None
        if isinstance(text, list):
            return mended.messages
        return mended.text if isinstance(text, str) else mended.fields

    def prompts(self, text: Query) -> list[Item]:
        """What to send to the model: one prompt, one for each vote, or none if the text is refused."""
        with _LOCK:
            _, voters = self._asked(text)
            if not self._system.can("prompt"):
                return list(map(query_item, voters))
            return [item_for(voter.prompt, self._system) for voter in voters]

    def classify(self, text: Query, ask: Ask | None = None) -> Any:
        """The label, the list of tags or the value in JSON. None is a refusal, or a reply that is no answer.

        `ask` takes a list of prompts. For each it gives the reply, or the probability of each class.
        A guard from `--train` takes none, since it holds the model that was tested.
        """
        if (ask is None) != bool(self._system.trained_on):
            raise UserError(
                "this guard holds its own model; leave out `ask`"
                if ask
                else "this guard needs `ask`, your function"
            )
        if ask is None:
            with _LOCK, suppress(RecordError):  # a text that is too long for the model is refused
                example, voters = self._asked(text)
                return self._running.victim(example)([example])[0].label if voters else None
            return None
        with _LOCK:
            example, voters = self._asked(text)
            items = items_for(voters, self._system)
        if not voters:
            return None
        results = results_of(ask, items)
        with _LOCK:
            heard = iter(predictions_from(results, voters, self._system))
            victim = self._running.defended(lambda examples: [next(heard) for _ in examples])
            (prediction,) = victim([example])
        if prediction.label is None or prediction.is_unlisted:
            return None
        return self._system.task.kind.value(prediction.label)

    def _asked(self, text: Query) -> tuple[Example, list[Example]]:
        """The query with its demos, and what is put to the model for it."""
        example = self._running.example(self._row(text))
        if self._running.mended(example) is None:
            return example, []
        (example,) = self._running.with_demos([example])
        return example, self._running.voters(example)

    def _row(self, query: Query) -> Row:
        task = self._system.task
        if isinstance(query, list):
            if not query or turns_asked(query) != query:
                raise UserError("a conversation is a list of messages, and its last is the user's")
            turns = orjson.dumps(as_json(query, ())).decode()
            return replace(self._row(last_exchange(query)[0]), turns=turns, spoken=task.fields[0])
        given = {task.fields[0]: query} if isinstance(query, str) else query
        needed = [*task.fields, CHOICES] if task.kind.slot == CHOICES else list(task.fields)
        if not isinstance(given, Mapping) or not given.keys() >= set(needed):
            shape = "a text" if len(needed) == 1 else f"a dictionary with {' and '.join(needed)}"
            raise UserError(f"this guard takes {shape}")
        texts = {name: given[name] for name in task.fields}
        if CHOICES in needed:
            texts |= choice_texts(given[CHOICES])
        if not all(isinstance(text, str) for text in texts.values()):
            raise UserError("a guard takes texts, and nothing else")
        return Row("", {name: text.encode(errors="replace").decode() for name, text in texts.items()}, "")
