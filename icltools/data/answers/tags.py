"""A set of labels, which may be empty."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import regex

from icltools.data.answers.base import Difference
from icltools.data.answers.error_texts import is_an_error
from icltools.data.answers.structured import NoAnswer, Structured, as_word, is_nested, json_in, written
from icltools.data.row import Row
from icltools.data.text import plain

UNTAGGED = "(no tag)"
NONE = ("none", "no tag", "no tags")
DECORATION = " \t*`\"'[]{}•."
A_NAME = regex.compile(r"\w[\w./:+-]{0,79}")
HEADING = regex.compile(r"(?i)^\W{0,4}(?:tags?|labels?|answer)\W{0,4}:")


def could_be_tags(value: Any) -> bool:
    """Numbers may be a point or a range, whose order counts."""
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


class Tags(Structured):
    task_keys, columns = ("tags", "stop", "max_new_tokens"), ("labels", "tags")

    def __init__(self, definition: Mapping[str, Any]) -> None:
        self._tags = {plain(tag): tag for tag in definition.get("tags", ())}
        self.class_names = [*self._tags.values(), UNTAGGED]

    def from_value(self, value: Any) -> list[str]:
        if isinstance(value, str):
            value = self._in_text(value)
        items = value if isinstance(value, list) else [value]
        if any(is_nested(item) or item is None for item in items):
            raise NoAnswer("it is no list of tags; for a reply in JSON, give the path of the list as --reply")
        names = {plain(word): word for item in items if (word := as_word(item).strip())}
        return [self._tags.get(key, names[key]) for key in sorted(names)]

    def _in_text(self, text: str) -> Any:
        """A list in JSON, or names between commas or on lines. A sentence is not guessed at."""
        if plain(text) in self._tags:
            return [text]
        with suppress(NoAnswer):
            return json_in(text)
        pieces = regex.split(r"[,;|\n]", HEADING.sub("", text))
        names = [name for piece in pieces if (name := piece.strip(DECORATION).removeprefix("- "))]
        unknown = [name for name in names if plain(name) not in self._tags]
        if len(names) == 1 and unknown and plain(names[0]) in NONE:
            return []
        if (text.strip() and not names) or not all(
            A_NAME.fullmatch(name) and not is_an_error(name) for name in unknown
        ):
            raise NoAnswer("it is no list of tags")
        return names

    def _in(self, answer: str) -> dict[str, str]:
        listed = self.value(answer)
        return {plain(tag): tag for tag in map(as_word, listed if isinstance(listed, list) else [answer])}

    def equal(self, first: str | None, second: str) -> bool:
        return first is not None and self._in(first).keys() == self._in(second).keys()

    def gist(self, answer: str) -> str:
        return written(sorted(self._in(answer)))

    def classes_of(self, answer: str) -> list[str]:
        return list(self._in(answer).values()) or [UNTAGGED]

    def differences(self, before: str, after: str) -> list[Difference]:
        old, new = self._in(before), self._in(after)
        came = [Difference(tag, None, tag) for key, tag in new.items() if key not in old]
        return came + [Difference(tag, tag, None) for key, tag in old.items() if key not in new]

    def wrong_answers(self, row: Row, beside: Sequence[Row]) -> list[str]:
        """With one tag more, or one less."""
        own = self._in(row.label)
        known = {key: tag for other in beside for key, tag in self._in(other.label).items()} | self._tags
        more = [[*own.values(), tag] for key, tag in known.items() if key not in own]
        fewer = [[tag for other, tag in own.items() if other != key] for key in own]
        return [written(self.from_value(tags)) for tags in [*more, *fewer] or [["other"]]]

    def names_for(self, wrong: str, right: str) -> list[str]:
        return [change.new for change in self.differences(right, wrong) if change.new] or [wrong]

    def orders_for(self, wrong: str, right: str) -> list[str]:
        return [
            f"Also add the tag {change.new}." if change.new else f"Leave out the tag {change.old}."
            for change in self.differences(right, wrong)
        ]

    def learnt_from(self, rows: Sequence[Row]) -> dict[str, Any]:
        found = {
            key: tag for label in sorted({row.label for row in rows}) for key, tag in self._in(label).items()
        }
        return {"tags": [tag for _, tag in sorted((found | self._tags).items())]}
