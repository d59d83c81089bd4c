"""`list`: what is built in, with a line about each and its options."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from icltools.attacks import RECIPES
from icltools.core.catalog import Catalog
from icltools.core.declared import REQUIRED, Declared, declared
from icltools.core.errors import choose
from icltools.core.jsonl import Record
from icltools.data.tasks.catalog import BUILT_IN, load_task
from icltools.models import BACKENDS
from icltools.system.defenses import DEFENSES
from icltools.system.retrieval import METHODS


def _tasks() -> Iterator[Record]:
    for name, task in ((name, load_task(name)) for name in BUILT_IN):
        kind = "choices" if task.kind.needs == "probabilities" else "free text"
        yield {
            "name": name,
            "about": f"{task.definition['description']}: {', '.join(task.classes) or kind}",
        }


def _templates() -> Iterator[Record]:
    return ({"name": name, "about": ", ".join(load_task(name).templates)} for name in BUILT_IN)


def _parts(catalog: Catalog) -> Iterator[Record]:
    for part in catalog.parts:
        options = {name: _option(declaration) for name, declaration in declared(part.options).items()}
        yield {
            "name": part.name,
            "about": part.function.__doc__,
            "options": options,
            **(part.traits.to_json() or {}),
        }


def _option(declaration: Declared) -> Record:
    default = declaration.default.name if isinstance(declaration.default, Path) else declaration.default
    required = default is REQUIRED and declaration.name != "model"
    return {
        "flag": declaration.flag,
        "help": declaration.option.help,
        "required": required,
        "default": None if default is REQUIRED else default,
    }


INVENTORY: dict[str, Callable[[], Iterator[Record]]] = {
    "tasks": _tasks,
    "templates": _templates,
    "retrievers": partial(_parts, METHODS),
    "recipes": partial(_parts, RECIPES),
    "defenses": partial(_parts, DEFENSES),
    "backends": partial(_parts, BACKENDS),
}


def list_parts(kind: str | None = None) -> list[Record]:
    """The built-in things of one kind, or of all."""
    kinds = {kind: choose("kind", kind, INVENTORY)} if kind else INVENTORY
    return [{"kind": title, **entry} for title, entries in kinds.items() for entry in entries()]
