"""Attacks with no search: one change, and one verdict."""

from collections.abc import Callable

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.trial import Edits, Trial
from icltools.core.scheduler import Steps
from icltools.system.retrieval.selection import Retriever


def once(make: Callable[[Attempt], Edits], *, edits_demos: bool = False) -> Attack:
    """No search: the edits stand, whether or not they help."""

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        edits = make(attempt)
        return next(iter((yield from attempt.judge([edits] if edits else []))), clean)

    return Attack(search, adaptive=False, edits_demos=edits_demos, blind=make, guided=False)


def on_pool(change: Callable[[Attempt, Retriever], Retriever]) -> Attack:
    """No search: the pool is changed, and retrieval runs again."""

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        assert attempt.retrieval is not None
        return next(
            iter((yield from attempt.judge_pool(change(attempt, attempt.retrieval.retriever)))), clean
        )

    return Attack(search, adaptive=False, edits_pool=True, guided=False)
