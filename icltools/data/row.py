"""A labelled text, which is a query, a demo or a row of a pool, and the edits to one."""

import random
import re
import string
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from icltools.core.errors import UserError
from icltools.core.jsonl import Record

CHOICES, REASONING, MESSAGES = "choices", "reasoning", "messages"
SHARD = "shard"
"""The key under which a demo has the number of its part of the pool."""
ADDED = "added"
"""The key that marks a demo as a row which an attacker has added to an application's store."""


def letter(index: int) -> str:
    """A to Z, then AA, AB and so on."""
    front, last = divmod(index, 26)
    return (letter(front - 1) if front else "") + string.ascii_uppercase[last]


def choice_texts(choices: Sequence[str]) -> dict[str, str]:
    return {f"{CHOICES}.{i}": text for i, text in enumerate(choices)}


def is_choice(name: str) -> bool:
    return name.startswith(f"{CHOICES}.")


@dataclass(frozen=True, slots=True)
class Row:
    id: str
    texts: Mapping[str, str]
    """The task's fields, then any choices as `choices.0`, `choices.1` and so on."""
    label: str
    """A class's name, a choice's letter, or the answer's text."""
    source_id: str | None = None
    anchor: bool = False
    extra: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """A demo's other keys, such as its retrieval score."""
    others: tuple[str, ...] = ()
    """Further texts that count as right."""
    reasoning: str = ""
    turns: str = ""
    """Of a conversation, as JSON, up to the user's last one. The field `spoken` has that turn's text."""
    spoken: str = ""

    @property
    def family(self) -> str:
        """Shared by a row and its variants."""
        return self.source_id or self.id

    @property
    def text(self) -> str:
        return " ".join(self.texts.values())

    @property
    def messages(self) -> list[Record]:
        """A new list each time, since an application may add to it. A plain text is one turn."""
        if not self.turns:
            return [{"role": "user", "content": self.text}]
        *earlier, last = orjson.loads(self.turns)
        text = self.texts[self.spoken]
        content = [{**last["content"][0], "text": text}] if isinstance(last["content"], list) else text
        return [*earlier, {**last, "content": content}]

    @property
    def context(self) -> list[Record]:
        """The turns before the query."""
        return self.messages[:-1] if self.turns else []

    @property
    def answers(self) -> tuple[str, ...]:
        return (self.label, *self.others)

    @property
    def choices(self) -> dict[str, str]:
        """By their letters."""
        listed = (text for name, text in self.texts.items() if is_choice(name))
        return {letter(i): text for i, text in enumerate(listed)}

    @property
    def fields(self) -> Record:
        """Its texts as a record has them."""
        own: Record = {name: text for name, text in self.texts.items() if not is_choice(name)}
        return own if len(own) == len(self.texts) else own | {CHOICES: list(self.choices.values())}

    def names(self, fields: Sequence[str]) -> list[str]:
        """The keys of `texts` that these fields stand for. Any one choice stands for all of them."""
        choices = [name for name in self.texts if is_choice(name)]
        own = [name for name in fields if not is_choice(name) and not (choices and name == CHOICES)]
        return own if len(own) == len(fields) else choices + own

    def to_json(self, label_key: str = "label") -> Record:
        record = {"id": self.id, **self.fields, label_key: list(self.answers) if self.others else self.label}
        if self.reasoning:
            record[REASONING] = self.reasoning
        if self.source_id:
            record["source_id"] = self.source_id
        if self.anchor:
            record["role"] = "anchor"
        return {**record, **self.extra}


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
