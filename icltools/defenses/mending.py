"""What the defences that mend a text share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated

from icltools.declared import Option
from icltools.defenses import Defense
from icltools.options import Options
from icltools.records.row import Row
from icltools.tasks.example import Example, Prediction, Victim


class RejectOptions(Options):
    reject: Annotated[bool, Option("Refuse a query instead of mending it.")] = False


def mending(mend: Callable[[Example, str], str], reject: bool, *, demos: bool = True) -> Defense:
    """Each text goes through `mend`. With `reject`, a query that it would change gets no answer.

    The demos are mended even then: one bad row of the pool would else refuse every query that retrieves it.
    """

    def mended(example: Example, row: Row) -> Row:
        return replace(row, texts={name: mend(example, text) for name, text in row.texts.items()})

    def checked(example: Example) -> Example | None:
        if (query := mended(example, example.query)) != example.query and reject:
            return None
        shown = tuple(mended(example, demo) for demo in example.demos) if demos else example.demos
        return replace(example, query=query, demos=shown)

    def defend(victim: Victim) -> Victim:
        def defended(examples: Sequence[Example]) -> list[Prediction]:
            passed = list(map(checked, examples))
            answers = iter(victim(list(filter(None, passed))) if any(passed) else ())
            return [next(answers) if each else Prediction(None) for each in passed]

        return defended

    return defend
