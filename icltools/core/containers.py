"""Dictionaries and lists: some of their keys, and their items in groups."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")


Key = TypeVar("Key", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def grouped_under_each(items: Iterable[T], keys: Callable[[T], Iterable[Key]]) -> dict[Key, list[T]]:
    """An item may be in several groups, or in none."""
    groups = defaultdict(list)
    for item in items:
        for key in keys(item):
            groups[key].append(item)
    return dict(groups)


def without(record: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in keys}


def among(record: Mapping[str, Any], keys: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key in keys}


def as_list(given: Any) -> list[Any]:
    """An option that repeats, which may have been given once or not at all."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]
