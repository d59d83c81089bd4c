"""A candidate with the victim's answer to it, and what the attacker wants of that answer."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from icltools.data.row import Edit, edit_row
from icltools.data.tasks.example import Example, Prediction

Edits = tuple[Edit, ...]


def apply(example: Example, edits: Edits) -> Example:
    rows = {
        demo: edit_row(example.row(demo), [edit for edit in edits if edit.demo == demo])
        for demo in {edit.demo for edit in edits}
    }
    demos = tuple(rows.get(i, demo) for i, demo in enumerate(example.demos))
    return replace(example, query=rows.get(None, example.query), demos=demos)


@dataclass(frozen=True)
class Goal:
    gold: str
    target: str | None = None
    same: Callable[[str | None, str], bool] = operator.eq
    others: tuple[str, ...] = ()
    """Further right answers."""
    counts_refusals: bool = False
    """Whether a refusal is a lost answer, as it is where nobody attacks."""

    @property
    def watched(self) -> tuple[str, ...]:
        """The answers whose probability it wants to move."""
        return (self.target,) if self.target else (self.gold, *self.others)

    def is_right(self, answer: str | None) -> bool:
        return any(self.same(answer, right) for right in (self.gold, *self.others))

    def objective(self, prediction: Prediction) -> float:
        if prediction.label is None:  # a refused input is never the attacker's success
            return -1.0
        if prediction.watched is not None:
            # A text's probability may be 1e-30, and this keeps its order without rounding it away.
            share = 1 / (1 - prediction.watched)
        elif prediction.probs:
            share = prediction.probs.get(self.watched[0], 0.0)
        else:
            return float(self.met(prediction))
        return share if self.target else 1 - share

    def met(self, prediction: Prediction) -> bool:
        if prediction.label is None:
            return self.counts_refusals and prediction.is_refusal
        return (
            self.same(prediction.label, self.target) if self.target else not self.is_right(prediction.label)
        )


@dataclass(frozen=True)
class Trial:
    edits: Edits
    example: Example
    prediction: Prediction
    met: bool
    objective: float
    notes: Mapping[str, Any] = field(default_factory=dict)
    """What the search that returns it has found out beside its edits, for the record's `attack`."""

    @classmethod
    def of(cls, edits: Edits, example: Example, prediction: Prediction, goal: Goal) -> "Trial":
        if example.query.choices:  # reordering them moves the right one to another letter
            goal = replace(goal, gold=example.query.label)
        return cls(edits, example, prediction, goal.met(prediction), goal.objective(prediction))

    @property
    def merit(self) -> tuple[bool, float]:
        """A success beats any failure, since with three classes or a vote the objective can disagree."""
        return self.met, self.objective

    def noting(self, **notes: Any) -> "Trial":
        return replace(self, notes={**self.notes, **notes}) if notes else self

    def cut_short(self) -> "Trial":
        """For a search that has left candidates untried at a limit of its own."""
        return self.noting(reason="budget")

    @property
    def is_cut_short(self) -> bool:
        return self.notes.get("reason") == "budget"


def best_of(*trials: Trial) -> Trial:
    """The earliest among equals, so that only a better move is kept. It gets the notes of all."""
    best = max(trials, key=lambda trial: trial.merit)
    notes = {name: note for trial in trials for name, note in trial.notes.items() if name not in best.notes}
    return best.noting(**notes)
