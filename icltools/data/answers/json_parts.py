"""A JSON value as its parts, and when two values are the same."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import jmespath

from icltools.core.errors import UserError, first_line
from icltools.data.answers.matching import normalized, same_text, spell_two_numbers, value_of
from icltools.data.answers.structured import as_word, is_nested

Place = tuple[str, ...]
"""The keys that lead to a part."""
WHOLE = "answer"
"""The name of the one part of an answer that has no keys."""


@cache
def compiled(path: str, option: str = "--reply") -> Any:
    try:
        return jmespath.compile(path)
    except jmespath.exceptions.JMESPathError as error:
        raise UserError(
            f"{option} {path} is no JMESPath ({first_line(error)}); write it as in result.team"
        ) from None


def parts_of(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """A list is one part. A null is the same as no key, since a typed client writes one for each."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from parts_of(item, (*place, key))
    elif value is not None:
        yield place, value


def name_of(place: Place) -> str:
    return ".".join(place) or WHOLE


def with_part(value: Any, place: Place, new: Any) -> Any:
    return {**value, place[0]: with_part(value.get(place[0]) or {}, place[1:], new)} if place else new


def words_of(value: Any) -> list[str]:
    """Its texts and numbers, with no key."""
    if isinstance(value, list):
        return [word for item in value for word in words_of(item)]
    return words_of(list(value.values())) if isinstance(value, dict) else [as_word(value)]


def are_same(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        one, other = dict(parts_of(first)), dict(parts_of(second))
        return one.keys() == other.keys() and all(are_same(one[place], other[place]) for place in one)
    if isinstance(first, list) and isinstance(second, list):
        if not _has_numbers([*first, *second]):  # the other list may have them in words
            first, second = in_order(first), in_order(second)
        return len(first) == len(second) and all(map(are_same, first, second))
    if is_nested(first) or is_nested(second) or first is None or second is None:
        return first is second
    return same_text(as_word(first), as_word(second))


def in_order(items: list[Any]) -> list[Any]:
    """Numbers keep their order, as those of a point or a range do. Any other items count as a set."""
    return items if _has_numbers(items) else sorted(items, key=gist_of)


def _has_numbers(items: list[Any]) -> bool:
    words = [word for item in items if not isinstance(item, dict) for word in words_of(item)]
    return any(value_of(word) is not None for word in words) or spell_two_numbers(words)


def gist_of(value: Any) -> str:
    if isinstance(value, dict):
        return repr(sorted((place, gist_of(part)) for place, part in parts_of(value)))
    if isinstance(value, list):
        return repr(list(map(gist_of, in_order(value))))
    text = normalized(as_word(value))
    return text if (number := value_of(text)) is None else str(number)
