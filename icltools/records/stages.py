"""The stages that name a part, in typed form. In `setup` each is one flat object."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self

from icltools.basics import older
from icltools.basics.errors import UserError
from icltools.basics.hashing import digest_file
from icltools.records.setup import METHODS_VERSION, Stage, without

OWN = "own_"
"""In front of a part's option whose name the stage needs for itself."""


@dataclass(frozen=True, kw_only=True)
class PartStage:
    STAGE: ClassVar[str]
    code: str | None = None
    """The hash of a plug-in."""
    declared: Mapping[str, Any] | None = None
    """What a plug-in says about itself."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The part's own settings."""

    def to_json(self, reserved: Collection[str] = ()) -> Stage:
        """`reserved` are further names that the stage needs for itself."""
        own = {"stage": self.STAGE, **{name: getattr(self, name) for name in self._names()}}
        stage = {name: value for name, value in own.items() if value is not None}
        taken = {*own, *reserved, "defense"}
        for name, value in self.options.items():
            stage[OWN + name if name in taken or name.startswith(OWN) else name] = value
        return stage

    @classmethod
    def from_json(cls, stage: Stage) -> Self:
        if not isinstance(stage.get("method"), str):
            raise UserError(f"the stage {cls.STAGE} in `setup` names no method; run that stage again")
        own = {name: stage[name] for name in cls._names() if name in stage}
        if not isinstance(own.get("declared"), dict):
            own.pop("declared", None)
        options = {
            name.removeprefix(OWN): value for name, value in stage.items() if name not in ("stage", *own)
        }
        return cls(**own, options=options)

    def given(self, run: Mapping[str, Any]) -> dict[str, Any]:
        """The options to build its part again, with the path of each file in place of its hash."""
        files = {
            content: path
            for content, path in run.get("files", {}).items()
            if content in self.options.values()
        }
        for content, path in files.items():
            if not Path(path).is_file() or digest_file(Path(path)) != content:
                raise UserError(f"{path} has moved or changed since `icl {self.STAGE}`; run that stage again")
        return {
            name: files.get(value, value) if isinstance(value, str) else value
            for name, value in self.options.items()
            if name not in (*older.RULES, *METHODS_VERSION)
        }

    @classmethod
    def _names(cls) -> list[str]:
        shared = [attribute.name for attribute in fields(PartStage)]
        return [attribute.name for attribute in fields(cls) if attribute.name not in shared] + [
            "code",
            "declared",
        ]


@dataclass(frozen=True, kw_only=True)
class RetrieveStage(PartStage):
    STAGE = "retrieve"
    method: str
    shots: int | None = None
    shots_per_class: int | None = None
    pool: str | None = None
    variants: str = "none"
    family_rule: bool = True

    @property
    def shards(self) -> int | None:
        """A plug-in has none, and an option of that name is its own."""
        return None if self.code else self.options.get("shards")

    def given(self, run: Mapping[str, Any]) -> dict[str, Any]:
        given = super().given(run)
        return without(given, "shards") if self.shards else given


@dataclass(frozen=True, kw_only=True)
class DefendStage(PartStage):
    STAGE = "defend"
    method: str


@dataclass(frozen=True, kw_only=True)
class AttackStage(PartStage):
    STAGE = "attack"
    recipe: str
    retrieval: str
