"""A part by name, with its options. A flag, a record's stage and a guard's file all become this."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from icltools.core import older
from icltools.core.catalog import Catalog, Part, PartName
from icltools.core.containers import without
from icltools.core.declared import declared, flag
from icltools.core.errors import UserError
from icltools.core.hashing import digest_file
from icltools.core.options import Options
from icltools.core.traits import Traits
from icltools.data.records import METHODS_VERSION, Stage

OWN = "own_"
"""In a stage, in front of a part's option whose name the stage needs for itself."""


@dataclass(frozen=True)
class Spec:
    catalog: Catalog = field(repr=False)
    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    code: str | None = None
    """The hash of a plug-in."""
    declared: Mapping[str, Any] | None = None
    """What a plug-in says about itself."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The path of each file that an option names by its hash, as those from a record do."""

    @classmethod
    def of(cls, catalog: Catalog, name: PartName, options: Mapping[str, Any] | None = None) -> "Spec":
        """A part that the user names, and so allows."""
        part = catalog.named(name)
        return cls(catalog, part.name, options or {}, part.code, part.traits.to_json() if part.code else None)

    @classmethod
    def from_stage(cls, catalog: Catalog, stage: Stage, run: Mapping[str, Any], *stage_owns: str) -> "Spec":
        """Nothing of a plug-in is loaded for that."""
        if not isinstance(stage.get("method"), str):
            raise UserError(f"the stage {stage['stage']} in `setup` names no method; run that stage again")
        said = stage.get("declared") if isinstance(stage.get("declared"), dict) else None
        own = without(
            stage, "stage", "method", "code", "declared", *stage_owns, *METHODS_VERSION, *older.RULES
        )
        options = {name.removeprefix(OWN): value for name, value in own.items()}
        files = {content: path for content, path in run.get("files", {}).items() if content in own.values()}
        return cls(catalog, stage["method"], options, stage.get("code"), said, files)

    def stage(self, own: Stage, built: Options, reserved: Collection[str] = ()) -> Stage:
        """Its stage for the setup: the stage's `own` keys, then the settings that the part has used."""
        own = {**own, "code": self.code, "declared": self.declared}
        stage = {name: value for name, value in own.items() if value is not None}
        taken = {*own, *reserved, *METHODS_VERSION, "defense"}
        for name, value in built.used.items():
            stage[OWN + name if name in taken or name.startswith(OWN) else name] = value
        return stage

    @cached_property
    def part(self) -> Part:
        return self.catalog.recorded(self.name, self.code)

    @cached_property
    def traits(self) -> Traits:
        return self.catalog.traits(self.name, self.declared)

    @property
    def is_built_in(self) -> bool:
        return self.catalog.is_built_in(self.name)

    def with_options(self, **options: Any) -> "Spec":
        return replace(self, options={**self.options, **options})

    def build(self, seed: int | None = None, **context: Any) -> tuple[Any, Options]:
        """As `Part.build`. The `seed` is for a part that has none among its options."""
        for content, path in self.files.items():
            if not Path(path).is_file() or digest_file(Path(path)) != content:
                raise UserError(f"{path} has moved or changed since the stage that named it; run that again")
        given = {
            name: self.files.get(value, value) if isinstance(value, str) else value
            for name, value in self.options.items()
        }
        return self.part.build({"seed": seed, **given}, **context)

    def __str__(self) -> str:
        """As `--defense` takes it, without its files and its defaults."""
        known, words = declared(self.part.options) if self.is_built_in else {}, [self.name]
        for name, value in self.options.items():
            is_usual = name in known and (known[name].option.file or known[name].default == value)
            if not (is_usual or name == "seed" or name.endswith("revision")):
                words.append(flag(name) if value is True else f"{flag(name)} {value}")
        return " ".join(words)
