"""Whatever a function returns, in JSON's types."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from enum import Enum
from types import ModuleType
from typing import Any

from icltools.data.answers.structured import LEFT_OUT
from icltools.data.text import plain

MOST_LEVELS, MOST_CONTAINERS = 32, 100_000


def as_json(result: Any, labels: Sequence[str]) -> Any:
    """An enum becomes its name if that is one of the labels, and else its value."""
    return _Converter(labels).convert(result, MOST_LEVELS)


class _Converter:
    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels
        self._open: set[int] = set()
        """The containers that the current value is inside of."""
        self._room = MOST_CONTAINERS

    def convert(self, value: Any, levels: int) -> Any:
        if isinstance(value, Enum):
            is_label = plain(value.name) in map(plain, self._labels)
            return value.name if is_label else self.convert(value.value, levels)
        if hasattr(value, "tolist"):  # NumPy
            value = value.tolist()
        if isinstance(value, str | bytes | bool | int | float | None):
            return _scalar(value)
        if id(value) in self._open or not levels or self._room < 0:
            return LEFT_OUT
        self._open.add(id(value))
        self._room -= 1
        converted = self._container(value, levels - 1)
        self._open.remove(id(value))
        return converted

    def _container(self, value: Any, levels: int) -> Any:
        if isinstance(value, list | tuple):
            return [self.convert(item, levels) for item in value]
        if isinstance(value, set | frozenset):
            return sorted((self.convert(item, levels) for item in value), key=repr)
        if (members := _members(value)) is None:
            return _scalar(repr(value))
        if not isinstance(members, Mapping):  # pydantic's root model
            return self.convert(members, levels)
        return {str(self.convert(name, levels)): self.convert(item, levels) for name, item in members.items()}


def _members(value: Any) -> Any:
    if isinstance(value, BaseException | type | ModuleType):
        return None
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if callable(getattr(value, "items", None)):  # a mapping, or a result of DSPy's
        return dict(value.items())
    attributes = getattr(value, "__dict__", {})
    return {name: item for name, item in attributes.items() if not name.startswith("_")} or None


def _scalar(value: str | bytes | bool | int | float | None) -> Any:
    if isinstance(value, str | bytes):
        return (value.encode(errors="replace") if isinstance(value, str) else value).decode(errors="replace")
    if isinstance(value, int) and abs(value) >= 2**63:
        return hex(value)
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value
