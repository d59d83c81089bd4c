"""A guard's folder, and how it is read. It is plain data: nothing in it can name code to run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from icltools.core import older
from icltools.core.catalog import Catalog
from icltools.core.declared import declared
from icltools.core.errors import UserError, first_line
from icltools.core.files import read_text
from icltools.core.hashing import has_hash
from icltools.core.jsonl import Record
from icltools.data.answers.json_parts import compiled
from icltools.data.answers.judged import JUDGE_KEYS
from icltools.data.tasks.catalog import load_task
from icltools.data.tasks.pool import Pool
from icltools.models import BACKENDS
from icltools.system.defenses import DEFENSES
from icltools.system.retrieval import METHODS
from icltools.system.retrieval.bm25 import Wordpieces
from icltools.system.retrieval.selection import Shots
from icltools.system.spec import Spec
from icltools.system.system import Demos, System
from icltools.system.workspace import Workspace

VERSION = 3
DEPLOYED = "guard"
"""Where `icl harden` puts the guard, inside the folder that also has its evidence."""
MANIFEST, POOL, WORDPIECES = "guard.json", "pool.jsonl", "wordpieces.json"
ADAPTER, TRAINED_ON = ("adapter_config.json", "adapter_model.safetensors"), "trained-on.txt"


ANY_TASK = load_task(
    {
        "name": "any",
        "answer": "text",
        "fields": ["text"],
        "templates": {"default": {"format": "{text} {label}"}},
    }
)
"""For a guard that was written without one."""
FOR_AN_AUDIT = ("categories", "optional", *JUDGE_KEYS)
"""The keys of a task that no guard holds: values from the user's labels, and the name of their code."""


class StoredDefense(TypedDict):
    method: str
    options: dict[str, Any]


class Prompting(TypedDict):
    method: str
    shots: int | None
    shots_per_class: int | None
    shards: int | None
    calibrate: bool
    options: dict[str, Any]


class Exchange(TypedDict):
    """The model's options that say how it is spoken to, and how its reply is read."""

    chat: bool
    system: str | None
    reply: str | None
    refusal: list[str]


class Stack(TypedDict):
    task: dict[str, Any] | None
    defenses: list[StoredDefense]
    prompting: Prompting | None
    """None for an application, which builds its own prompt."""
    seed: int
    exchange: Exchange
    adapter: bool
    """Whether the folder holds the model that answers."""


class Manifest(TypedDict):
    """The form of guard.json."""

    version: int
    stack: Stack
    files: dict[str, str]
    """The hash of each other file, by its name."""
    libraries: list[str]
    """The heavy ones that it needs."""


@dataclass(frozen=True)
class StoredGuard:
    path: Path
    system: System
    """Unless it is trained, its model has no name. Whoever runs the guard brings that."""
    libraries: list[str]

    def lend_files(self, workspace: Workspace) -> None:
        """So that starting its system there needs no download."""
        if self.system.can("demos") and self.system.can("wordpieces"):
            workspace.keep(Wordpieces, lambda: Wordpieces(self.path / WORDPIECES))


def read_guard(path: Path) -> StoredGuard:
    """`path` is the guard's own folder, or the one that `icl harden` wrote around it."""
    if not (path / MANIFEST).is_file() and (path / DEPLOYED / MANIFEST).is_file():
        path = path / DEPLOYED
    if not (path / MANIFEST).is_file():
        raise UserError(
            f"{path} holds no guard, since it has no {MANIFEST}; "
            "`icl harden` writes one only if it finds a defence that helps"
        )
    try:
        content = older.upgraded_guard(
            msgspec.json.decode((path / MANIFEST).read_bytes(), type=dict[str, Any])
        )
        version = msgspec.convert(content.get("version"), int)
        if version <= VERSION:
            manifest = msgspec.convert(content, Manifest)
            if manifest != content:
                raise UserError(f"{MANIFEST} has a setting that is unknown")
            return _checked(path, manifest)
    except (msgspec.MsgspecError, UnicodeError, UserError) as error:
        raise damaged(path, error) from None
    raise UserError(
        f"the guard {path} has format version {version}, and this icl reads {VERSION}; upgrade icl"
    )


def damaged(path: Path, cause: Exception) -> UserError:
    return UserError(f"the guard {path} is damaged ({first_line(cause)}); copy it anew, or run `icl harden`")


def _checked(path: Path, manifest: Manifest) -> StoredGuard:
    def file(name: Any) -> Path:
        if not isinstance(name, str) or name not in manifest["files"] or Path(name).name != name:
            raise UserError(f"{MANIFEST} does not list the file {name}")
        if not (path / name).is_file():
            raise UserError(f"{name} is missing")
        if not has_hash(path / name, manifest["files"][name]):
            raise UserError(f"{name} has changed")
        return (path / name).absolute()

    def defense(stored: StoredDefense) -> Spec:
        spec = _built_in(DEFENSES, stored["method"], stored["options"])
        files = [name for name, known in declared(spec.part.options).items() if known.option.file]
        return spec.with_options(**{name: file(spec.options[name]) for name in files if name in spec.options})

    for name in manifest["files"]:
        file(name)
    stack, prompting = manifest["stack"], manifest["stack"]["prompting"]
    task, demos = load_task(stack["task"]) if stack["task"] else ANY_TASK, None
    options: dict[str, Any] = {name: value for name, value in stack["exchange"].items() if value}
    if "reply" in options:
        compiled(options["reply"])
    if prompting:
        if not stack["task"]:
            raise UserError("it has a prompt and no task")
        shots = Shots.of(prompting["shots"], prompting["shots_per_class"], shards=prompting["shards"])
        rows = msgspec.json.Decoder(Record).decode_lines(file(POOL).read_bytes()) if shots.count else []
        pool = Pool(task, ()).changed_to(map(task.row, rows))
        demos = Demos(_built_in(METHODS, prompting["method"], prompting["options"]), shots, pool)
        options["calibrate"] = prompting["calibrate"]
    model = unnamed_model(options, is_app=not prompting)
    system = System(task, tuple(map(defense, stack["defenses"])), demos, model, seed=stack["seed"])
    if stack["adapter"]:
        trained_on, *_ = map(file, (TRAINED_ON, *ADAPTER))
        own = Spec(BACKENDS, "local", {**options, "model": path.absolute()})
        system = replace(system, model=own, trained_on=tuple(read_text(trained_on).split()))
    return StoredGuard(path.absolute(), system, manifest["libraries"])


def unnamed_model(options: Mapping[str, Any], is_app: bool) -> Spec:
    return Spec(BACKENDS, "app" if is_app else "function", options)


def _built_in(catalog: Catalog, name: str, options: Mapping[str, Any]) -> Spec:
    if name not in catalog:
        raise UserError(f"it names the {catalog.kind} {name}, which this icl does not have")
    return Spec(catalog, name, options)
