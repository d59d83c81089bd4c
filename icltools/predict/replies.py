"""A victim that gives only text: its reply is mapped to a label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import regex

from icltools.predict.generation import Generation
from icltools.records.text import canonical
from icltools.tasks.example import Example, Prediction

SHORT = 3
NEGATION = regex.compile(r"\b(no|non|not|cannot|neither|nor|never|\w+n['’]t)\b")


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
        words = {_plain(word): name for name, word in spelled.items()}
        # The longest that fits, as a whole word. A short one, such as "a" or "no", must also end a clause.
        pattern = regex.compile(r"(?<![\w+#-])\L<words>(?![\w+#]|-\w)", words=list(words))
        found = {
            words[m[0]]
            for m in pattern.finditer(text)
            if len(m[0]) > SHORT or not regex.match(r" \w", text, pos=m.end())
        }
        if found:
            clear = (
                len(found) == 1 and len(words) == len(spelled) and not NEGATION.search(pattern.sub("", text))
            )
            return found.pop() if clear else None
    return None


def _plain(text: str) -> str:
    return regex.sub(r"[\s_]+", " ", canonical(text).casefold()).strip()
