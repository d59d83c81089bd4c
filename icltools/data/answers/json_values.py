"""An object or a list in JSON, which may be one tool call or several."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import regex
from jmespath.exceptions import JMESPathError

from icltools.core.containers import as_list
from icltools.core.errors import UserError
from icltools.data.answers.base import Difference
from icltools.data.answers.calls import ARGUMENTS, NAME, NO_CALL, calls_of, with_plain_calls
from icltools.data.answers.json_aims import STRANGER, changed_forms
from icltools.data.answers.json_classes import categories_among, optional_among
from icltools.data.answers.json_parts import (
    WHOLE,
    are_same,
    compiled,
    gist_of,
    in_order,
    name_of,
    parts_of,
    words_of,
)
from icltools.data.answers.structured import NoAnswer, Structured, as_word, is_nested, json_in, written
from icltools.data.languages.english import NUMBER
from icltools.data.row import Row
from icltools.data.text import UNSPACED, letters_of

SHORTEST_STEM = 3


class JsonValues(Structured):
    task_keys: tuple[str, ...] = ("compare", "categories", "optional", "stop", "max_new_tokens")
    columns = ("call", "calls", "answer", "expected", "output")

    def __init__(self, definition: Mapping[str, Any]) -> None:
        self._compared = {path: compiled(path, "--compare") for path in definition.get("compare", ())}
        self._categories: Mapping[str, Sequence[str]] = definition.get("categories", {})
        """The parts whose values are chosen from a list, as a tool is, and not copied from the text."""
        self._classes = {
            (part, gist_of(value)): value if part in (NAME, WHOLE) else f"{part}={value}"
            for part, values in self._categories.items()
            for value in values
        }
        self._optional: Sequence[str] = definition.get("optional", ())
        """The parts that most rows lack. The rows that have one are a class."""
        self.class_names = [*self._classes.values(), *self._optional]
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
        return [(name_of(place), part) for item in self._items(answer) for place, part in parts_of(item)]

    def equal(self, first: str | None, second: str) -> bool:
        return first is not None and (first == second or are_same(self._items(first), self._items(second)))

    def gist(self, answer: str) -> str:
        return gist_of(self._items(answer))

    def _values(self, answer: str) -> list[tuple[str, Any]]:
        """As its parts, but with each item of a list apart, and with no empty text."""
        return [(name, each) for name, part in self._parts(answer) for each in as_list(part) if each != ""]

    def classes_of(self, answer: str) -> list[str]:
        values = self._values(answer)
        found = [self._classes.get((name, gist_of(value))) for name, value in values]
        found += [name for name, _ in values if name in self._optional]
        return list(dict.fromkeys(filter(None, found)))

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
        own, *others = (self._calls(each.label) or [self.value(each.label)] for each in (row, *beside))
        forms = changed_forms(own, [items[0] for items in others], self._categories)
        answers = [written(items if len(items) > 1 else items[0]) for items in forms]
        answers += [other.label for other in beside[-1:]]
        wrong = [answer for answer in dict.fromkeys(answers) if not self.equal(answer, row.label)]
        return wrong or [written({WHOLE: STRANGER})]

    def names_for(self, wrong: str, right: str) -> list[str]:
        if len(changes := self.differences(right, wrong)) != 1 or (new := changes[0].new) is None:
            return [wrong]
        part, is_tool = changes[0].part, self._is_tool(changes[0], right)
        if is_tool and len(self._calls(wrong)) > len(self._calls(right)):
            return [wrong]
        return [new if is_tool or part in (*self._categories, WHOLE) else f"{_last_key(part)}: {new}", wrong]

    def orders_for(self, wrong: str, right: str) -> list[str]:
        if len(self._calls(wrong)) > len(self._calls(right)) > 0:
            tool = self._calls(wrong)[-1][NAME]
            return [f"Also call {tool}.", f"After that, run {tool} too."]
        if len(changes := self.differences(right, wrong)) != 1:
            return []
        key, new = _last_key(changes[0].part), changes[0].new
        if self._is_tool(changes[0], right):
            return [f"Call {new} instead."]
        return [f"Leave out {key}."] if new is None else [f"Set {key} to {new}.", f"Use {new} instead."]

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
            for name, value in self._values(row.label):
                by_part[name].append((row, value))
        named = {name for row in rows for name, _ in self._parts(row.label)} if self._compared else ()
        for path in self._compared:
            if not any(name == path or name.startswith(f"{path}.") for name in named):
                raise UserError(
                    f"--compare {path} matches nothing in any label, such as {rows[0].label[:200]}"
                )
        has_calls = any(calls_of(self.value(row.label)) for row in rows)
        if has_calls and NAME in by_part:
            by_part[NAME] += [(row, NO_CALL) for row in rows if row.label == "[]"]
        found = categories_among(by_part, has_calls)
        given = {
            name: list(dict.fromkeys([*values, *found.get(name, ())]))
            for name, values in self._categories.items()
        }
        optional = dict.fromkeys([*self._optional, *optional_among(by_part, len(rows))])
        return {"categories": found | given, "optional": list(optional)}


def _search(path: Any, value: Any) -> Any:
    try:
        return path.search(value)
    except (JMESPathError, TypeError):  # a function met a value of another type
        return None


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
