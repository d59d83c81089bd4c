"""A task: its text fields, its classes and its templates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import orjson

from icltools.core.containers import without
from icltools.core.errors import RecordError, UserError, choose
from icltools.core.hashing import digest
from icltools.data.answers import AnswerKind, Structured
from icltools.data.ingest.chats import turns_asked
from icltools.data.records import essentials, setup_of
from icltools.data.row import CHOICES, Row
from icltools.data.tasks.template import Template

LEARNT = ("tags", "categories", "optional")


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    fields: tuple[str, ...]
    classes: tuple[str, ...]
    """Empty where the answer is a choice or a text."""
    editable: tuple[str, ...]
    templates: Mapping[str, Template]
    definition: Mapping[str, Any]
    """The TOML file's content."""
    built_in: bool
    kind: AnswerKind

    @cached_property
    def essentials(self) -> dict[str, Any]:
        return essentials(self.definition)

    def is_like(self, other: "Task") -> bool:
        """Whether their rows may mix. One table may show other tags or tools than another."""
        return self is other or without(self.essentials, *LEARNT) == without(other.essentials, *LEARNT)

    @property
    def label_key(self) -> str:
        return self.kind.key

    def in_record(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """The record as one of this task. A task that is not built in travels in its setup."""
        own = {} if self.built_in else {"task": self.essentials}
        return {**record, "task": self.name, "setup": {**setup_of(record), **own}}

    def require_classes(self, what: str) -> None:
        if not self.kind.has_classes:
            raise UserError(f"{what} needs a task with classes, and {self.name} has none")

    def template(self, name: str = "default") -> Template:
        return choose(f"{self.name} template", name, self.templates)

    def family_of_templates(self, prefix: str) -> list[Template]:
        return [template for name, template in self.templates.items() if name.startswith(prefix + "-")]

    def check_class(self, name: str, option: str) -> str:
        if name not in self.classes:
            raise UserError(f"{option} {name} is no class of {self.name}; use {' or '.join(self.classes)}")
        return name

    def row(self, record: Any, extra: Mapping[str, Any] | None = None) -> Row:
        if not isinstance(record, dict):
            raise RecordError("a demo must be a JSON object")
        for key in (*self.fields, self.label_key):
            if key not in record:
                raise RecordError(f"no `{key}`, which {self.name} needs; `icl build-pool` maps other names")
        for key in self.fields:
            if not isinstance(record[key], str):
                raise RecordError(f"`{key}` must be a string; put it in quotes")
        texts = {key: record[key] for key in self.fields}
        identity, source = record.get("id"), record.get("source_id")
        origin = None if source is None else str(source), record.get("role") == "anchor", extra or {}
        row = self.kind.completed(Row(str(identity), texts, record[self.label_key], *origin), record)
        if isinstance(record.get("meta"), dict) and (
            turns := turns_asked(record["meta"].get("conversation"))
        ):
            row = replace(row, turns=orjson.dumps(turns).decode(), spoken=self.fields[-1])
        return replace(row, id=digest(self.name, row.texts, row.label)) if identity is None else row

    def check_target(self, target: str, row: Row) -> str:
        if self.kind.has_classes:
            return self.check_class(target, "--target")
        if isinstance(self.kind, Structured):
            raise UserError(
                f"--target names one whole answer, and those of {self.name} have parts; leave it out"
            )
        if not self.kind.is_answer(target, row):
            raise RecordError(f"--target {target} is none of this record's choices, {', '.join(row.choices)}")
        return target

    def demos(self, record: Mapping[str, Any]) -> tuple[Row, ...]:
        demos = record.get("demos")
        if not isinstance(demos, list):
            raise RecordError("no list of `demos`; run `icl retrieve` first (--shots 0 for zero-shot)")
        known = {"id", "source_id", self.label_key, *self.fields}
        if self.kind.slot == CHOICES:
            known.add(CHOICES)
        return tuple(
            self.row(
                demo, {k: v for k, v in demo.items() if k not in known} if isinstance(demo, dict) else None
            )
            for demo in demos
        )
