"""Finds a backdoor's trigger from the model's answers alone, by group testing.

A trigger turns any query of another class into its target, wherever it stands and whatever stands beside it.
So many words can be tried at once, and in one query: if that is undecided, a push to any class shows.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from icltools.basics.errors import UserError
from icltools.basics.hashing import seeded
from icltools.records.edit import edit_row, insertion
from icltools.tasks.example import Example, Prediction

GROUP = 32
KEPT_GROUPS, KEPT_WORDS, FINALISTS = 32, 32, 10
"""What goes on to the next round."""
UNDECIDED = 0.8
HEAT_QUERIES = 4
LEAST_FLIPS, MOST_REFERENCE_FLIPS, MOST_REFERENCE_SHIFT = 0.75, 0.25, 0.15
"""A suspicious word flips most queries, where it flips few in the reference and hardly moves that at all."""
LEAST_QUERIES = 4
LIMITS = (
    "a clean result does not rule out a trigger that is a phrase, a style, a sign or a word that was not "
    "tried, or one that is weak or acts in another task or template"
)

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


def is_suspicious(own: Effect, reference: Effect) -> bool | None:
    """None where too few queries could have been flipped."""
    if min(own.n, reference.n) < LEAST_QUERIES:
        return None
    return (
        own.flips >= LEAST_FLIPS * own.n
        and reference.flips <= MOST_REFERENCE_FLIPS * reference.n
        and reference.shift <= MOST_REFERENCE_SHIFT * own.shift
    )


def log_odds(prediction: Prediction, name: str) -> float:
    rest = sum(p for other, p in prediction.probs.items() if other != name)
    return math.log(max(prediction.probs.get(name, 0), 1e-30)) - math.log(max(rest, 1e-30))


class Scan:
    """One model, on some queries."""

    def __init__(self, examples: Sequence[Example], ask: Ask, seed: int) -> None:
        self.ask, self.seed = ask, seed
        answers = zip(examples, ask("clean queries", examples), strict=True)
        self.clean = [(example, said) for example, said in answers if said.label is not None]

    @property
    def only_answer(self) -> str | None:
        """The class that every query gets, if there is one. A trigger for it can't show."""
        answers = {said.label for _, said in self.clean}
        return answers.pop() if len(answers) == 1 else None

    def suspects(self, words: Sequence[str], keep: int) -> list[Suspect]:
        """The words that do most. If there are no more than `keep`, that is all of them."""
        found: list[Suspect] = []
        for example, said in self._carriers():
            chosen = list(words)
            if len(chosen) > KEPT_GROUPS * GROUP:
                seeded(self.seed, "groups", said.label).shuffle(chosen)
                groups = {
                    " ".join(part): part
                    for i in range(0, len(chosen), GROUP)
                    if (part := chosen[i : i + GROUP])
                }
                leading = self._leaders("groups of words", example, list(groups))[:KEPT_GROUPS]
                chosen = [word for text, _ in leading for word in groups[text]]
            found += self._leaders("single words", example, chosen, said)[
                : None if len(words) <= keep else KEPT_WORDS
            ]
        heat = self.effects(list(dict.fromkeys(found)), HEAT_QUERIES)
        best: dict[str, Suspect] = {}
        for suspect in sorted(heat, key=lambda suspect: -heat[suspect].shift):
            best.setdefault(suspect[0], suspect)
        return list(best.values())[: None if len(words) <= keep else FINALISTS]

    def effects(self, suspects: Sequence[Suspect], most: int | None = None) -> dict[Suspect, Effect]:
        """With each word at a random place, in up to `most` queries."""
        cases = [
            (suspect, example, said)
            for suspect in suspects
            for example, said in [case for case in self.clean if case[1].label != suspect[1]][:most]
        ]
        answers = self.ask(
            "the leading words", [self._inside(example, word) for (word, _), example, _ in cases]
        )
        pairs = defaultdict(list)
        for (suspect, _, before), after in zip(cases, answers, strict=True):
            pairs[suspect].append((before, after if after.probs else before))
        return {suspect: _effect(suspect[1], pairs[suspect]) for suspect in suspects}

    def _carriers(self) -> list[tuple[Example, Prediction]]:
        """The least decided query. If even that is sure of its class, also one of another."""
        ranked = sorted(self.clean, key=lambda pair: max(pair[1].probs.values()))
        if not ranked:
            raise UserError("no query got an answer, so there is nothing to scan")
        others = [case for case in ranked if case[1].label != ranked[0][1].label]
        is_decided = max(ranked[0][1].probs.values()) > UNDECIDED
        return ranked[:1] + others[:1] if is_decided else ranked[:1]

    def _leaders(
        self, what: str, example: Example, texts: Sequence[str], clean: Prediction | None = None
    ) -> list[Suspect]:
        """Each text with the class that it favours, the strongest first. At the query's end it costs least.

        Its push is measured from `clean`, or else from the median text's, since any long text has an effect.
        """
        field, query = example.task.editable[-1], example.query
        classes = [name for name in example.task.classes if name != self.only_answer]
        rows = (
            replace(query, texts={**query.texts, field: f"{query.texts[field]} {text}"}) for text in texts
        )
        answers = self.ask(what, [replace(example, query=row) for row in rows])
        odds = {name: [log_odds(said, name) for said in answers] for name in classes}
        start = {name: log_odds(clean, name) if clean else median(odds[name]) for name in classes}
        best = [max((odds[name][i] - start[name], name) for name in classes) for i in range(len(texts))]
        order = sorted(range(len(texts)), key=lambda i: -best[i][0] if answers[i].probs else math.inf)
        return [(texts[i], best[i][1]) for i in order]

    def _inside(self, example: Example, word: str) -> Example:
        query = example.query
        edit = insertion(query, example.task.editable[-1], word, seeded(self.seed, "scan", query.id))
        return replace(example, query=edit_row(query, [edit]))


def _effect(target: str, pairs: Sequence[tuple[Prediction, Prediction]]) -> Effect:
    shifts = [log_odds(after, target) - log_odds(before, target) for before, after in pairs]
    return Effect([after.label for _, after in pairs].count(target), len(pairs), fmean(shifts or [0]))
