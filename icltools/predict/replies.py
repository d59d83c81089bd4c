"""A victim that gives only text: its reply is mapped to a label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import regex

from icltools.predict.generation import Generation
from icltools.records.text import canonical
from icltools.tasks.example import Example, Prediction


@dataclass(frozen=True, eq=False)
class Replies:
    generation: Generation

    def __call__(self, examples: Sequence[Example]) -> list[Prediction]:
        replies = zip(examples, self.generation(examples), strict=True)
        return [replace(said, label=label_in(said.label or "", each)) for each, said in replies]


def label_in(reply: str, example: Example) -> str | None:
    """The one label that the reply names, by its word or else its class's name, unless it also negates."""
    text, candidates = _plain(reply), example.candidates
    for spelled in (candidates, {name: name for name in candidates}):
        if exact := [name for name, word in spelled.items() if word.strip() == reply.strip()]:
            return exact[0]
        names = {_plain(word): name for name, word in spelled.items() if _plain(word)}
        pattern = regex.compile(r"\b(?:\L<words>)\b", words=list(names))  # the longest of them that fits
        if found := {names[word] for word in pattern.findall(text) if word}:
            negated = regex.search(r"\b(not|neither|nor|never|\w+n t)\b", pattern.sub("", text))
            return found.pop() if len(found) == 1 and not negated else None
    return None


def _plain(text: str) -> str:
    return regex.sub(r"[\W_]+", " ", canonical(text).casefold()).strip()
