"""How an attack chooses among edits, and the pieces that a search is given."""

from collections.abc import Callable, Generator, Iterable, Sequence

from icltools.attacks.attempt import Attempt
from icltools.attacks.trial import Edits, Trial
from icltools.core.scheduler import Steps
from icltools.data.row import Edit
from icltools.data.tasks.example import Example

Site = Edit
"""A place that may be edited, as an edit that changes nothing yet."""

Sites = Callable[[Example], Sequence[Site]]
Moves = Callable[[Attempt, Edits, Site], Iterable[Edits]]
"""The ways to edit a site, given the edits that are already made."""
Cap = Callable[[Example, Edits], bool]
Constraint = Callable[[Example, Sequence[Edits]], Steps[list[Edits]] | list[Edits]]
"""Keeps the candidates that it allows. One that asks a model does so in steps, to share its batches."""


JOIN, CUTS = "join", ("invisible", "split", "hyphen")
"""The family of edits that run a word into the next, and those that cut one in two."""


def place_of(edit: Edit) -> tuple[int | None, str, int]:
    """What a site shares with each of its moves."""
    return edit.demo, edit.field, edit.start


def allowed(
    constraints: Sequence[Constraint], clean: Example, candidates: Sequence[Edits]
) -> Steps[list[Edits]]:
    """The candidates that pass each constraint in turn."""
    for constraint in constraints:
        kept = constraint(clean, candidates)
        candidates = (yield from kept) if isinstance(kept, Generator) else list(kept)
    return list(candidates)


def improved(
    clean: Example, best: Trial, trials: Sequence[Trial], checks: Sequence[Constraint]
) -> Steps[Trial]:
    """The best trial that beats `best` and passes the checks. They are slow, so only it need be checked."""
    for trial in sorted(
        (trial for trial in trials if trial.merit > best.merit), key=lambda trial: trial.merit, reverse=True
    ):
        if (yield from allowed(checks, clean, [trial.edits])):
            return trial
    return best
