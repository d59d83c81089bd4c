"""The stages that name a part, in typed form. In `setup` each is one flat object."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self

from icltools.errors import UserError
from icltools.hashing import digest_file
from icltools.records.rules import RULES
from icltools.records.setup import Stage

OWN = "own_"
"""In front of a part's option whose name the stage needs for itself."""


@dataclass(frozen=True, kw_only=True)
class PartStage:
    STAGE: ClassVar[str]
    code: str | None = None
    """The hash of a plug-in."""
    options: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self, reserved: Collection[str] = ()) -> Stage:
        own = {"stage": self.STAGE, **{name: getattr(self, name) for name in self._names()}}
        taken = {*own, *reserved, "defense"}
        options = {OWN * (k in taken or k.startswith(OWN)) + k: v for k, v in self.options.items()}
        return {name: value for name, value in own.items() if value is not None} | options

    @classmethod
    def from_json(cls, stage: Stage) -> Self:
        if not isinstance(stage.get("method"), str):
            raise UserError(f"the stage {cls.STAGE} in `setup` names no method; run that stage again")
        names = cls._names()
        options = {k.removeprefix(OWN): v for k, v in stage.items() if k not in ("stage", *names, *RULES)}
        return cls(**{name: stage[name] for name in names if name in stage}, options=options)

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
        }

    @classmethod
    def _names(cls) -> list[str]:
        return [each.name for each in fields(cls)[2:]] + ["code"]


@dataclass(frozen=True, kw_only=True)
class RetrieveStage(PartStage):
    STAGE = "retrieve"
    method: str
    shots: int | None = None
    shots_per_class: int | None = None
    pool: str | None = None
    variants: str = "none"
    family_rule: bool = True


@dataclass(frozen=True, kw_only=True)
class DefendStage(PartStage):
    STAGE = "defend"
    method: str


@dataclass(frozen=True, kw_only=True)
class AttackStage(PartStage):
    STAGE = "attack"
    recipe: str
    retrieval: str
