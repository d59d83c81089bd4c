"""Edits: character spans of one field, so that every other character is kept."""

import random
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from icltools.basics.errors import UserError
from icltools.records.row import Row


@dataclass(frozen=True, slots=True)
class Edit:
    demo: int | None
    """The demo's index, or None for the query."""
    field: str
    start: int
    old: str
    new: str

    @property
    def end(self) -> int:
        return self.start + len(self.old)

    def to(self, new: str) -> "Edit":
        return Edit(self.demo, self.field, self.start, self.old, new)


def edit_text(text: str, edits: Iterable[Edit]) -> str:
    """Every `start` refers to the unedited text."""
    pieces, done = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        if edit.start < done or text[edit.start : edit.end] != edit.old:
            raise UserError(f"{edit} overlaps another edit, or does not match the text")
        pieces += [text[done : edit.start], edit.new]
        done = edit.end
    return "".join(pieces) + text[done:]


def edit_row(row: Row, edits: Iterable[Edit]) -> Row:
    texts = {**row.texts, "label": row.label}
    edits = list(edits)
    for name in {edit.field for edit in edits}:
        texts[name] = edit_text(texts[name], [edit for edit in edits if edit.field == name])
    label = texts.pop("label")
    return replace(row, label=label, texts=texts, others=row.others if label == row.label else ())


def insertion(row: Row, field: str, phrase: str, rng: random.Random, demo: int | None = None) -> Edit:
    """`phrase` at a random word boundary, either end included."""
    text = row.texts[field]
    end = len(text.rstrip())
    start = rng.choice([*(found.start() for found in re.finditer(r"\S+", text)), end])
    return Edit(demo, field, start, "", f"{phrase} " if start < end or not end else f" {phrase}")
