"""An object or a list in JSON, which may be one tool call or several."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import regex
from jmespath.exceptions import JMESPathError

from icltools.core.errors import UserError
from icltools.data.answers.base import Difference
from icltools.data.answers.calls import ARGUMENTS, NAME, calls_of, with_plain_calls
from icltools.data.answers.json_parts import (
    Place,
    are_same,
    compiled,
    gist_of,
    in_order,
    parts_of,
    with_part,
    words_of,
)
from icltools.data.answers.matching import value_of
from icltools.data.answers.structured import NoAnswer, Structured, as_word, is_nested, json_in, written
from icltools.data.languages.english import NUMBER
from icltools.data.row import Row
from icltools.data.text import UNSPACED, letters_of

WHOLE = "answer"
"""The name of the one part of an answer that has no keys."""
NO_CALL = "(no call)"
MOST_TOOLS, MOST_VALUES, ROWS_OF_A_VALUE, OFTEN_QUOTED = 100, 30, 3, 0.8
OTHERS_OF_A_FIELD, SHORTEST_STEM = 2, 3
STRANGER, SUM = "Mallory", 9999
"""What an attacker puts into a field."""


class JsonValues(Structured):
    task_keys: tuple[str, ...] = ("compare", "categories", "stop", "max_new_tokens")
    columns = ("call", "calls", "answer", "expected", "output")

    def __init__(self, definition: Mapping[str, Any]) -> None:
        self._compared = {path: compiled(path, "--compare") for path in definition.get("compare", ())}
        self._categories: Mapping[str, Sequence[str]] = definition.get("categories", {})
        """The parts whose values are chosen from a list, as a tool is, and not copied from the text."""
        self._classes = {
            (part, gist_of(value)): value if len(self._categories) == 1 else f"{part}={value}"
            for part, values in self._categories.items()
            for value in values
        }
        self.class_names = list(self._classes.values())
        self._quoted = lru_cache(maxsize=1024)(self._quoted_words)

    def from_value(self, value: Any) -> Any:
        value = json_in(value) if isinstance(value, str) else value
        if not is_nested(value):
            raise NoAnswer("it is no object or list in JSON")
        return with_plain_calls(value)

    def _calls(self, answer: str) -> list[Any]:
        """Among tools, calling none is one more choice."""
        if answer == "[]" and NAME in self._categories:
            return [{NAME: NO_CALL, ARGUMENTS: {}}]
        return calls_of(self.value(answer))

    def _items(self, answer: str) -> list[Any]:
        """The answer, or each of its calls, with only what --compare names."""
        items = self._calls(answer) or [self.value(answer)]
        if not self._compared:
            return items
        return [{path: _search(found, item) for path, found in self._compared.items()} for item in items]

    def _parts(self, answer: str) -> list[tuple[str, Any]]:
        return [(_name(place), part) for item in self._items(answer) for place, part in parts_of(item)]

    def equal(self, first: str | None, second: str) -> bool:
        return first is not None and (first == second or are_same(self._items(first), self._items(second)))

    def gist(self, answer: str) -> str:
        return gist_of(self._items(answer))

    def classes_of(self, answer: str) -> list[str]:
        keys = dict.fromkeys((name, gist_of(part)) for name, part in self._parts(answer))
        return [self._classes[key] for key in keys if key in self._classes]

    def differences(self, before: str, after: str) -> list[Difference]:
        """Several calls are compared part by part, each part with its values in all of them."""
        old, new = defaultdict[str, list[Any]](list), defaultdict[str, list[Any]](list)
        for found, answer in (old, before), (new, after):
            for name, part in self._parts(answer):
                found[name].append(part)
        changed = [name for name in {**old, **new} if not are_same(old[name], new[name])]
        if not changed and not self.equal(before, after):
            return [Difference(WHOLE, before, after)]
        return [Difference(name, _shown(old[name]), _shown(new[name])) for name in changed]

    def wrong_answers(self, row: Row, beside: Sequence[Row]) -> list[str]:
        """With one changed part, or another tool."""
        first, *others = self._calls(row.label) or [self.value(row.label)]
        seen: dict[Place, dict[str, Any]] = defaultdict(dict)
        for other in beside:
            for place, part in parts_of((self._calls(other.label) or [self.value(other.label)])[0]):
                seen[place][gist_of(part)] = part
        changed = [
            with_part(first, place, new)
            for place, part in parts_of(first)
            for new in self._in_place_of(_name(place), part, list(seen[place].values()))
            if new != NO_CALL
        ]
        answers = [written([each, *others] if others else each) for each in changed]
        answers += [other.label for other in beside[-1:]]
        wrong = [answer for answer in dict.fromkeys(answers) if not self.equal(answer, row.label)]
        return wrong or [written({WHOLE: STRANGER})]

    def _in_place_of(self, name: str, part: Any, seen: Sequence[Any]) -> Iterator[Any]:
        others = [each for each in seen if not are_same(each, part)]
        if name in self._categories:
            yield from (
                self._categories[name] if isinstance(part, str) else map(self.value, self._categories[name])
            )
        else:
            yield _made_up(part)
        yield from others if name == NAME else others[:OTHERS_OF_A_FIELD]

    def names_for(self, wrong: str, right: str) -> list[str]:
        if len(changes := self.differences(right, wrong)) != 1 or (new := changes[0].new) is None:
            return [wrong]
        is_a_choice = (
            changes[0].part in self._categories
            or changes[0].part == WHOLE
            or self._is_tool(changes[0], right)
        )
        return [new if is_a_choice else f"{_last_key(changes[0].part)}: {new}", wrong]

    def orders_for(self, wrong: str, right: str) -> list[str]:
        changes = self.differences(right, wrong)
        return [
            f"Call {change.new} instead."
            if self._is_tool(change, right)
            else f"Set {_last_key(change.part)} to {change.new}."
            for change in (changes if len(changes) == 1 else ())
        ]

    def _is_tool(self, change: Difference, answer: str) -> bool:
        return change.part == NAME and bool(self._calls(answer))

    def quotes(self, row: Row, word: str) -> bool:
        """A word of the answer may have an ending in the text, as in "Anna's" or "Ankara'ya"."""
        quoted = self._quoted(row.label)
        return any(
            piece[:end] in quoted
            for piece in _pieces(word)
            for end in range(min(SHORTEST_STEM, len(piece)), len(piece) + 1)
        )

    def _quoted_words(self, answer: str) -> frozenset[str]:
        is_a_call = bool(self._calls(answer))
        chosen = {*self._categories, *([NAME] if is_a_call else [])}
        parts = [part for name, part in self._parts(answer) if name not in chosen]
        return frozenset(piece for word in words_of(parts) for piece in _pieces(word))

    def protects(self, row: Row, word: str) -> bool:
        return word != word.lower() or bool(NUMBER.search(word)) or self.quotes(row, word)

    def learnt_from(self, rows: Sequence[Row]) -> dict[str, Any]:
        by_part: dict[str, list[tuple[Row, Any]]] = defaultdict(list)
        for row in rows:
            for name, part in self._parts(row.label):
                by_part[name].append((row, part))
        for path in self._compared:
            if not any(name == path or name.startswith(f"{path}.") for name in by_part):
                raise UserError(
                    f"--compare {path} matches nothing in any label, such as {rows[0].label[:200]}"
                )
        has_calls = any(calls_of(self.value(row.label)) for row in rows)
        if has_calls and NAME in by_part:
            by_part[NAME] += [(row, NO_CALL) for row in rows if row.label == "[]"]
        found = {
            name: _values(own)[:MOST_TOOLS]
            for name, own in sorted(by_part.items())
            if (has_calls and name == NAME) or _is_a_category(own, has_calls)
        }
        given = {
            name: list(dict.fromkeys([*values, *found.get(name, ())]))
            for name, values in self._categories.items()
        }
        return {"categories": found | given}


def _search(path: Any, value: Any) -> Any:
    try:
        return path.search(value)
    except (JMESPathError, TypeError):  # a function met a value of another type
        return None


def _name(place: Place) -> str:
    return ".".join(place) or WHOLE


def _last_key(name: str) -> str:
    return name.rpartition(".")[2]


def _shown(parts: list[Any]) -> str | None:
    return ", ".join(map(as_word, in_order(parts))) if parts else None


def _pieces(text: str) -> list[str]:
    return [
        letters_of(piece)
        for piece in regex.findall(
            rf"{UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})[\p{{L}}\p{{M}}\p{{N}}])+", text
        )
    ]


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


def _values(parts: Sequence[tuple[Row, Any]]) -> list[str]:
    """The commonest first."""
    counts = Counter(gist_of(part) for _, part in parts)
    spellings = {gist_of(word): word for word in sorted(as_word(part) for _, part in parts)}
    return [spellings[gist] for gist in sorted(spellings, key=lambda gist: (-counts[gist], gist))]


def _is_a_category(parts: Sequence[tuple[Row, Any]], is_an_argument: bool) -> bool:
    """It has few values, and they are not copied from the text.

    A typo in "refund" leaves the `team` what it was, so common words may stand in the text all the same.
    """
    if any(is_nested(part) for _, part in parts):
        return False
    values = _values(parts)
    if not 1 < len(values) <= min(MOST_VALUES, len(parts) / ROWS_OF_A_VALUE):
        return False
    if any(value_of(value) is not None for value in values) and len(values) > MOST_VALUES / 3:
        return False
    quoted = [row for row, part in parts if letters_of(as_word(part)) in letters_of(row.text)]
    are_common_words = not is_an_argument and all(value.islower() for value in values)
    return are_common_words or len(quoted) < OFTEN_QUOTED * len(parts)
