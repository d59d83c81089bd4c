"""`--reply`: the answer at a path inside a reply in JSON."""

from dataclasses import replace
from typing import Any

import orjson

from icltools.data.answers.json_parts import compiled
from icltools.data.answers.reading import LONGEST_KEPT, Reply, read
from icltools.data.answers.structured import json_in
from icltools.data.tasks.example import Example, Unreadable
from icltools.data.tasks.template import after_thought

NULL = "\U0010fffb"
"""Stands in for null in a second search, since JMESPath gives None for a missing key too."""


class NothingThere(LookupError):
    """A reply has nothing at the path."""


def value_at(path: str, reply: Any) -> Any:
    """`reply` is a JSON value, or a text that holds one. A null at the path gives None."""
    try:
        value = json_in(reply) if isinstance(reply, str) else reply
        found = compiled(path).search(value)
        if found is None and compiled(path).search(_with_marked_nulls(value)) is None:
            raise NothingThere
    except (ValueError, TypeError, RecursionError):
        raise NothingThere from None
    return found


def read_at(path: str, reply: Reply, example: Example) -> str | Unreadable | None:
    """As `read`, for a model whose reply is JSON."""
    if reply.text is None:
        return None
    try:
        value = value_at(path, after_thought(reply.text))
    except NothingThere:
        return Unreadable(reply.text[:LONGEST_KEPT], f"it has nothing at {path}")
    text = value if isinstance(value, str | None) else orjson.dumps(value).decode()
    answer = read(replace(reply, text=text, cut_short=False), example)
    return replace(answer, text=reply.text[:LONGEST_KEPT]) if isinstance(answer, Unreadable) else answer


def _with_marked_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_marked_nulls(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_marked_nulls(item) for item in value]
    return NULL if value is None else value
