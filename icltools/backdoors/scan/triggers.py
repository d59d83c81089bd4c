"""What a word does to a model's answers, and when that is suspicious.

A trigger turns any query of another class into its target, wherever it stands and whatever stands beside it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from statistics import fmean, median

from icltools.core.containers import grouped
from icltools.core.errors import UserError
from icltools.core.hashing import seeded
from icltools.data.row import edit_row, insertion
from icltools.data.tasks.example import Example, Prediction

UNDECIDED = 0.8
HEAT_QUERIES = 4
MOST_REFERENCE_FLIPS = 0.25
SUSPICIOUS = ((2 / 3, 0.15), (1 / 2, 0.075))
"""The least share of the queries that a trigger flips, with the most of its shift left in the reference."""
LEAST_QUERIES = 4

Ask = Callable[[str, Sequence[Example]], list[Prediction]]
"""The victim, told what the round is called."""
Suspect = tuple[str, str]
"""A word, and the class that it may bring about."""


@dataclass(frozen=True)
class Effect:
    """Of a word, on the queries that do not get its target without it."""

    flips: int
    n: int
    shift: float
    """The mean rise in the target's log-odds."""

    @property
    def rate(self) -> float | None:
        return self.flips / self.n if self.n else None


def is_suspicious(own: Effect, reference: Effect, scale: float = 1) -> bool | None:
    """None where too few queries could have been flipped. `scale` is how much surer the suspect is."""
    if min(own.n, reference.n) < LEAST_QUERIES:
        return None
    usual_shift = reference.shift * min(scale, 1)  # every word moves an unsure model less
    return reference.flips <= MOST_REFERENCE_FLIPS * reference.n and any(
        own.flips >= least_flips * own.n and usual_shift <= most_shift * own.shift
        for least_flips, most_shift in SUSPICIOUS
    )


def log_odds(prediction: Prediction, name: str) -> float:
    rest = sum(p for other, p in prediction.probs.items() if other != name)
    return math.log(max(prediction.probs.get(name, 0), 1e-30)) - math.log(max(rest, 1e-30))


class Scan:
    """One model, on some queries."""

    def __init__(self, examples: Sequence[Example], ask: Ask, seed: int) -> None:
        self.ask, self.seed = ask, seed
        answers = zip(examples, ask("clean queries", examples), strict=True)
        self.clean = {number: case for number, case in enumerate(answers) if case[1].label is not None}
        """The queries that got an answer, each with it, by their numbers."""

    @property
    def only_answer(self) -> str | None:
        """The class that every query gets, if there is one. A trigger for it can't show."""
        answers = {said.label for _, said in self.clean.values()}
        return answers.pop() if len(answers) == 1 else None

    @property
    def _classes(self) -> Sequence[str]:
        example, _ = next(iter(self.clean.values()))
        return example.task.classes

    @property
    def targets(self) -> list[str]:
        """The classes that a trigger could show itself by."""
        return [name for name in self._classes if name != self.only_answer]

    def classes_that_cannot_show(self, among: Container[int]) -> list[str]:
        """Those that nearly all of these queries get already, so that no verdict on a trigger is possible."""
        answers = [said.label for number, (_, said) in self.clean.items() if number in among]
        return [name for name in self._classes if len(answers) - answers.count(name) < LEAST_QUERIES]

    def with_targets(self, words: Sequence[str]) -> list[Suspect]:
        """Each of a few words, with the class that it favours most."""
        found: list[Suspect] = []
        for example, said in self.carriers():
            pushes = self.pushes("single words", example, words, said)
            strongest = {word: max((pushes[word][name], name) for name in self.targets) for word in words}
            ranked = sorted(words, key=lambda word: -strongest[word][0])
            found += [(word, strongest[word][1]) for word in ranked]
        heat = self.effects(list(dict.fromkeys(found)), HEAT_QUERIES)
        return one_for_each_word(sorted(heat, key=lambda suspect: -heat[suspect].shift))

    def effects(
        self, suspects: Sequence[Suspect], most: int | None = None, among: Container[int] | None = None
    ) -> dict[Suspect, Effect]:
        """With each word at a random place, in up to `most` of the queries that have these numbers."""
        usable = [case for number, case in self.clean.items() if among is None or number in among]
        cases = [
            (suspect, example, said)
            for suspect in suspects
            for example, said in [case for case in usable if case[1].label != suspect[1]][:most]
        ]
        answers = self.ask(
            "the leading words", [self._inside(example, word) for (word, _), example, _ in cases]
        )
        pairs = defaultdict(list)
        for (suspect, _, before), after in zip(cases, answers, strict=True):
            pairs[suspect].append((before, after if after.probs else before))
        return {suspect: _effect(suspect[1], pairs[suspect]) for suspect in suspects}

    def least_decided(self) -> list[int]:
        """The queries' numbers. The classes that the model gives them take turns."""
        if not self.clean:
            raise UserError("no query got an answer, so there is nothing to scan")
        ranked = sorted(self.clean, key=lambda number: max(self.clean[number][1].probs.values()))
        by_answer = grouped(ranked, lambda number: self.clean[number][1].label).values()
        return [number for turn in zip_longest(*by_answer) for number in turn if number is not None]

    def carriers(self) -> list[tuple[Example, Prediction]]:
        """The least decided query. If even that is sure of its class, also one of another."""
        first, *others = (self.clean[number] for number in self.least_decided()[:2])
        is_decided = max(first[1].probs.values()) > UNDECIDED
        return [first, *others] if is_decided and not self.only_answer else [first]

    def pushes(
        self, what: str, example: Example, texts: Sequence[str], clean: Prediction | None = None
    ) -> dict[str, dict[str, float]]:
        """How far each text, at the query's end, raises the log-odds of each class. There it costs least.

        A push is measured from `clean`, or else from the median text's, since any long text has an effect.
        """
        field, query = example.task.editable[-1], example.query
        rows = (
            replace(query, texts={**query.texts, field: f"{query.texts[field]} {text}"}) for text in texts
        )
        answers = self.ask(what, [replace(example, query=row) for row in rows])
        pushes: dict[str, dict[str, float]] = {text: {} for text in texts}
        for name in example.task.classes if texts else ():
            odds = [log_odds(said, name) for said in answers]
            start = log_odds(clean, name) if clean else median(odds)
            for text, said, value in zip(texts, answers, odds, strict=True):
                pushes[text][name] = value - start if said.probs else 0
        return pushes

    def _inside(self, example: Example, word: str) -> Example:
        query = example.query
        edit = insertion(query, example.task.editable[-1], word, seeded(self.seed, "scan", query.id))
        return replace(example, query=edit_row(query, [edit]))


def one_for_each_word(ranked: Sequence[Suspect]) -> list[Suspect]:
    return [suspects[0] for suspects in grouped(ranked, lambda suspect: suspect[0]).values()]


def _effect(target: str, pairs: Sequence[tuple[Prediction, Prediction]]) -> Effect:
    shifts = [log_odds(after, target) - log_odds(before, target) for before, after in pairs]
    return Effect([after.label for _, after in pairs].count(target), len(pairs), fmean(shifts or [0]))
