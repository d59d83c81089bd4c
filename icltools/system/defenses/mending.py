"""What the defences that mend a text share."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated

import regex

from icltools.core.declared import Option
from icltools.core.options import Options
from icltools.data.row import Row
from icltools.data.tasks.example import Example, Prediction, Victim
from icltools.system.defenses import Defense

INVISIBLE = regex.compile(r"[\p{Cf}\p{Default_Ignorable_Code_Point}]")


@cache
def plain_form(character: str) -> str:
    """The ASCII character that it looks like, else itself."""
    from confusable_homoglyphs.confusables import confusables_data

    if (compatible := unicodedata.normalize("NFKC", character)).isascii():
        return compatible
    alike = next(
        (entry["c"] for entry in confusables_data.get(character, ()) if entry["c"].isascii()), character
    )
    return "I" if alike == "l" and character.isupper() else alike  # the list files I under l


def folded(text: str) -> str:
    """Without invisible characters, and with every look-alike in ASCII."""
    return text if text.isascii() else "".join(map(plain_form, INVISIBLE.sub("", text)))


MOST_PASSES = 16


class RejectOptions(Options):
    reject: Annotated[bool, Option("Refuse a query instead of mending it.")] = False


def settled(one_pass: Callable[[str], str], text: str) -> str | None:
    """Mend a text until that changes nothing more, since one change can bring about another.

    A text that is built to need ever more passes gives None. That keeps the time linear in its length.
    """
    for _ in range(MOST_PASSES):
        if (mended := one_pass(text)) == text:
            return text
        text = mended
    return None


def mending(mend: Callable[[Example, str], str | None], reject: bool, *, demos: bool = True) -> Defense:
    """Each text goes through `mend`. A query that it can't mend gets no answer, and such a demo is emptied.

    With `reject`, a query that it would change gets no answer either. The demos are mended even then: one bad
    row of the pool would else refuse every query that retrieves it.
    """

    def mended_demo(example: Example, demo: Row) -> Row:
        return replace(demo, texts={name: mend(example, text) or "" for name, text in demo.texts.items()})

    def checked(example: Example) -> Example | None:
        texts = {}
        for name, text in example.query.texts.items():
            if (mended := mend(example, text)) is None or (reject and mended != text):
                return None
            texts[name] = mended
        shown = tuple(mended_demo(example, demo) for demo in example.demos) if demos else example.demos
        return replace(example, query=replace(example.query, texts=texts), demos=shown)

    def defend(victim: Victim) -> Victim:
        def defended(examples: Sequence[Example]) -> list[Prediction]:
            passed = list(map(checked, examples))
            answers = iter(victim(list(filter(None, passed))) if any(passed) else ())
            return [
                _with_changes(next(answers), before, after) if after else Prediction(None, mended={})
                for before, after in zip(examples, passed, strict=True)
            ]

        return defended

    return defend


def watched(defense: Defense, victim: Victim) -> Victim:
    """A user's defence around a victim. Where it hands each query on once, its changes are noted."""
    handed_on: list[Example] = []

    def inner(examples: Sequence[Example]) -> list[Prediction]:
        handed_on.extend(examples)
        return victim(examples)

    def outer(examples: Sequence[Example]) -> list[Prediction]:
        handed_on.clear()
        answers = list(defended(examples))
        same_queries = [one.query.id for one in examples] == [other.query.id for other in handed_on]
        well_formed = len(answers) == len(examples) and all(isinstance(one, Prediction) for one in answers)
        return (
            list(map(_with_changes, answers, examples, handed_on))
            if same_queries and well_formed
            else answers
        )

    defended = defense(inner)
    return outer


def _with_changes(answer: Prediction, before: Example, after: Example) -> Prediction:
    changed = {name: text for name, text in after.query.texts.items() if text != before.query.texts.get(name)}
    return replace(answer, mended={**changed, **(answer.mended or {})})
