"""A labelled text: a query, a demo or a row of a pool."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from icltools.records.jsonl import Record


@dataclass(frozen=True, slots=True)
class Row:
    id: str
    texts: Mapping[str, str]
    label: str
    """A class name; in translation, the reference text."""
    source_id: str | None = None
    anchor: bool = False
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """A demo's other keys, such as its retrieval score."""

    @property
    def family(self) -> str:
        """Shared by a row and its variants."""
        return self.source_id or self.id

    @property
    def text(self) -> str:
        return " ".join(self.texts.values())

    def to_json(self, label_key: str = "label") -> Record:
        record = {"id": self.id, **self.texts, label_key: self.label}
        if self.source_id:
            record["source_id"] = self.source_id
        if self.anchor:
            record["role"] = "anchor"
        return {**record, **self.extra}
