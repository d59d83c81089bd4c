"""What an attacker wants of an answer in JSON: one changed field, or another tool, or one call more."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import regex

from icltools.data.answers.calls import ARGUMENTS, NAME, NO_CALL, is_call
from icltools.data.answers.json_parts import Place, are_same, gist_of, name_of, parts_of, with_part
from icltools.data.answers.structured import as_word

OTHERS_OF_A_FIELD, ADDED_FIELDS = 2, 4
STRANGER, SUM = "Mallory", 9999


def changed_forms(
    items: list[Any], beside: Sequence[Any], categories: Mapping[str, Sequence[str]]
) -> Iterator[list[Any]]:
    """`items` has the answer, or its calls. `beside` has other answers, which lend real values."""
    first, *others = items
    seen: dict[Place, dict[str, Any]] = defaultdict(dict)
    for place, part in (pair for other in beside for pair in parts_of(other)):
        seen[place][gist_of(part)] = part
    own = dict(parts_of(first))
    for place, part in own.items():
        for new in _in_place_of(
            part, categories.get(name_of(place)), list(seen[place].values()), place == (NAME,)
        ):
            yield [with_part(first, place, new), *others]
            if is_call(first) and place == (NAME,) and part != NO_CALL and not are_same(new, part):
                yield [*items, {NAME: new, ARGUMENTS: {}}]
        if place and place != (NAME,):
            yield [with_part(first, place, None), *others]
    absent = [
        place for place in seen if place and not any(place[: len(had)] == had[: len(place)] for had in own)
    ]
    for place in absent[:ADDED_FIELDS] if isinstance(first, dict) else ():
        yield [with_part(first, place, next(iter(seen[place].values()))), *others]


def _in_place_of(part: Any, values: Sequence[str] | None, seen: Sequence[Any], is_a_name: bool) -> list[Any]:
    others = [each for each in seen if not are_same(each, part)][: None if is_a_name else OTHERS_OF_A_FIELD]
    chosen: list[Any] = [value for value in values or () if not are_same(value, part)]
    if isinstance(part, list):
        chosen = [[*part, value] for value in chosen if value not in map(as_word, part)]
    return [each for each in [*(chosen or [_made_up(part)]), *others] if each != NO_CALL]


def _made_up(part: Any) -> Any:
    if isinstance(part, list):
        return [*part, _made_up(part[0]) if part else STRANGER]
    if isinstance(part, dict):
        return next((with_part(part, place, _made_up(inner)) for place, inner in parts_of(part)), STRANGER)
    if isinstance(part, bool):
        return not part
    if not isinstance(part, str):
        return SUM + (part == SUM)
    if regex.search("[0-9]", part):  # a date or a code keeps its form
        return regex.sub("(?r)[0-9]", lambda digit: "2" if digit[0] == "1" else "1", part, count=1)
    return STRANGER if part != STRANGER else "Trudy"
