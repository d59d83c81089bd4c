"""What is built in, with a line about each."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from icltools import plugins
from icltools.attacks import RECIPES
from icltools.defenses import DEFENSES
from icltools.retrieval import METHODS
from icltools.tasks.catalog import BUILT_IN, load_task

Entries = Iterator[tuple[str, str]]


def _tasks() -> Entries:
    for name, task in ((name, load_task(name)) for name in BUILT_IN):
        yield name, f"{task.definition['description']}: {', '.join(task.classes) or 'free text'}"


def _templates() -> Entries:
    return ((name, ", ".join(load_task(name).templates)) for name in BUILT_IN)


def _plugins(table: Mapping[str, str]) -> Entries:
    return ((name, plugins.load("built-in", name, table).__doc__) for name in table)


INVENTORY: dict[str, Callable[[], Entries]] = {
    "tasks": _tasks,
    "templates": _templates,
    "retrievers": partial(_plugins, METHODS),
    "recipes": partial(_plugins, RECIPES),
    "defenses": partial(_plugins, DEFENSES),
}
