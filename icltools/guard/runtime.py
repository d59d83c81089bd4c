"""A guard at work. It is a `System`, built from the same parts and in the same order as the audit's."""

import os
import threading
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any, overload

from icltools.basics.errors import UserError
from icltools.defenses import DEFENSES, Defense
from icltools.guard.asking import Ask, Item, item_for, items_for, predictions_from, query_item, results_of
from icltools.guard.folder import WORDPIECES, StoredGuard, damaged, read_guard
from icltools.parts.options import Keeper
from icltools.records.row import CHOICES, Row, choice_texts
from icltools.records.stages import DefendStage, RetrieveStage
from icltools.retrieval import METHODS
from icltools.retrieval.selection import Retriever, Shots
from icltools.retrieval.shards import retriever_for
from icltools.retrieval.wordpieces import Wordpieces
from icltools.systems.system import System
from icltools.tasks.example import Example
from icltools.tasks.pool import Pool

Query = str | Mapping[str, Any]
"""A text; or for a task with several fields, the text of each by its name."""

ANY_TASK: dict[str, Any] = {
    "name": "any",
    "answer": "text",
    "fields": ["text"],
    "templates": {"default": {"format": "{text} {label}"}},
}
"""For a guard that was written without one."""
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
        stack, keeper = stored.stack, Keeper()
        self._stack = stack
        self._defenses: dict[str, Defense] = {
            layer.method: DEFENSES.named(layer.method).build(
                {**layer.options, "seed": stack.seed}, keeper=keeper
            )[0]
            for layer in stack.defenses
        }
        stages = tuple(DefendStage(method=layer.method) for layer in stack.defenses)
        retrieval = None
        if stack.prompting:
            retrieval = RetrieveStage(
                method=stack.prompting.method, options={"shards": stack.prompting.shards}
            )
        task = stack.task or ANY_TASK
        self._system = System(task.get("name", "task"), task, stages, retrieval)
        self._mend = self._system.mender(self._defense)
        self._retriever = self._retriever_of(stored, keeper)
        texts = dict.fromkeys(self._system.task.fields, WARM_UP)
        self._voters(self._with_demos(self._example(Row("", texts, ""))))

    @overload
    def check(self, text: str) -> str | None: ...
    @overload
    def check(self, text: Mapping[str, Any]) -> dict[str, Any] | None: ...
    def check(self, text: Query) -> Query | None:
        """The mended text, or None if it is refused. A vote is no part of this: `classify` has that."""
        example = self._example(self._row(text))
        with _LOCK:
            mended = self._mend(example)
        if mended is None:
            return None
        return mended.text if isinstance(text, str) else mended.fields

    def prompts(self, text: Query) -> list[Item]:
        """What to send to the model: one prompt, one for each vote, or none if the text is refused."""
        with _LOCK:
            voters = self._voters(self._with_demos(self._example(self._row(text))))
            if not self._stack.prompting:
                return list(map(query_item, voters))
            return [item_for(voter.prompt, self._stack) for voter in voters]

    def classify(self, text: Query, ask: Ask) -> str | None:
        """The label, or None for a refusal, and for a reply that is none of the classes.

        `ask` takes a list of prompts. For each it gives the reply, or the probability of each class.
        """
        with _LOCK:
            example = self._with_demos(self._example(self._row(text)))
            voters = self._voters(example)
            items = items_for(voters, self._stack)
        if not example or not voters:
            return None
        results = results_of(ask, items)
        with _LOCK:
            heard = iter(predictions_from(results, voters, self._stack))
            victim = self._system.defended(lambda examples: [next(heard) for _ in examples], self._defense)
            (prediction,) = victim([example])
        return None if prediction.is_unlisted else prediction.label

    def _changes(self, query: Row) -> bool:
        """Whether it refuses this query, or puts other words in place of its own."""
        example = self._example(query)
        if (mended := self._mend(example)) is None:
            return True
        if self._system.can("unanimity"):
            mended = next((voter.query for voter in self._voters(self._with_demos(example))), None)
        return mended is None or mended.texts != query.texts

    def _defense(self, stage: DefendStage) -> Defense:
        return self._defenses[stage.method]

    def _example(self, query: Row) -> Example:
        return Example(self._system.task, self._system.template, query, ())

    def _row(self, query: Query) -> Row:
        task = self._system.task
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

    def _with_demos(self, example: Example) -> Example | None:
        """The demos are retrieved for the mended query. None if that is refused."""
        if (mended := self._mend(example)) is None:
            return None
        if not self._retriever:
            return example
        (demos,) = self._retriever([(mended, example.query)])
        return replace(example, demos=demos)

    def _voters(self, example: Example | None) -> list[Example]:
        return self._system.voters(example, self._defense) if example else []

    def _retriever_of(self, stored: StoredGuard, keeper: Keeper) -> Retriever | None:
        prompting, task = stored.stack.prompting, self._system.task
        if not prompting or not prompting.has_demos:
            return None
        part = METHODS.named(prompting.method)
        if "wordpieces" in part.traits.gives:
            keeper.keep(Wordpieces, lambda: Wordpieces(stored.path / WORDPIECES))
        method, _ = part.build({**prompting.options, "seed": stored.stack.seed}, keeper=keeper)
        pool = Pool(task, ()).changed_to(map(task.row, stored.pool))
        shots = Shots.of(prompting.shots, prompting.shots_per_class, shards=prompting.shards)
        return retriever_for(method, pool, shots)
