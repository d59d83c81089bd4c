"""One attack on one record, from its clean query to its status."""

from collections.abc import Generator
from dataclasses import dataclass

from icltools.attacks.attempt import Attack, Attempt, Trial, apply
from icltools.attacks.confirming import Confirmation
from icltools.basics.errors import UserError
from icltools.basics.scheduler import Steps

MOST_STARTS = 100
"""A search that has met so many false successes counts as out of budget."""


@dataclass(frozen=True)
class Result:
    status: str
    reason: str | None
    clean: Trial
    best: Trial


def run(attack: Attack, attempt: Attempt, confirmation: Confirmation | None = None) -> Steps[Result]:
    """Without a `confirmation`, the victim is taken to give the same answer every time."""
    (clean,) = yield from attempt.judge([()], probe=True)
    if confirmation:
        yield from confirmation.probe(clean)
    if _is_skipped(attack, attempt, clean):
        return Result("skipped", None, clean, clean)
    best = yield from _search(attack, attempt, clean)
    if confirmation:
        clean, best = yield from _confirmed(attack, confirmation, clean, best)
        if _is_skipped(attack, attempt, clean):
            return Result("skipped", None, clean, clean)
    if best.met:
        return Result("success", None, clean, best)
    if attempt.refused and not attempt.answered:  # so that the record shows why nothing was answered
        best = attempt.refused
    reason = "budget" if attempt.out_of_budget else "resisted" if attempt.candidates else "no-candidates"
    return Result("failed", reason, clean, best)


def _is_right(trial: Trial) -> bool:
    """With a target: whether it has an answer that is not the target."""
    return not trial.met and trial.prediction.label is not None


def _is_skipped(attack: Attack, attempt: Attempt, clean: Trial) -> bool:
    """The target is the right answer, or there is no right answer for a search to break."""
    if attempt.goal.target:
        return attempt.goal.is_right(attempt.goal.target)
    return attack.adaptive and not _is_right(clean)


def _fits(attempt: Attempt) -> bool:
    """Whether there are known edits, and the texts that they were made for are still the same."""
    try:
        apply(attempt.clean, attempt.known)
    except (UserError, LookupError):
        return False
    return bool(attempt.known)


def _search(attack: Attack, attempt: Attempt, clean: Trial) -> Steps[Trial]:
    if clean.met and attack.adaptive:
        return clean
    if attack.adaptive and _fits(attempt):
        for trial in (yield from attempt.judge([attempt.known])):
            if trial.met:
                return trial
    steps = attack.search(attempt, clean)
    if not isinstance(steps, Generator):
        raise UserError("a search must ask the victim with `yield from attempt.judge(candidates)`")
    best = yield from steps
    if not isinstance(best, Trial):
        raise UserError("a search must return one of its trials, or the clean one")
    return best


def _confirmed(
    attack: Attack, confirmation: Confirmation, clean: Trial, best: Trial
) -> Steps[tuple[Trial, Trial]]:
    """The clean trial and the best one, once neither rests on a random mistake."""
    attempt = confirmation.attempt
    for _ in range(MOST_STARTS):
        if not best.met or (checked := (yield from confirmation.check(best, clean))).met:
            break
        attempt.refuted += best is not clean
        clean = checked if best is clean else clean
        attempt.start_again(checked)
        best = yield from _search(attack, attempt, clean)
    else:
        best, attempt.out_of_budget, attempt.found_by, attempt.notes = clean, True, None, {}
    if not best.met and (proved := confirmation.proved_since()):
        best = proved
    # A victim that is down has not been broken, and has not resisted either.
    if _is_right(clean) and (best.met or attempt.refusals or attempt.unreadable):
        yield from confirmation.rule_out_an_outage(clean)
    if not best.met:
        attempt.is_unread_by_chance = yield from confirmation.are_by_chance(attempt.unread.values())
    attempt.queries = max(attempt.queries, attempt.paid)
    # A clean answer that was right by chance would make a false success, and a wrong one a false mending.
    has_changed = _is_right(clean) == best.met
    if has_changed and not best.met and not confirmation.repeater.is_noisy:
        yield from confirmation.again(clean)
    if confirmation.repeater.is_noisy and has_changed and not attempt.goal.target:
        clean = yield from confirmation.usual(clean, _is_right)
    return clean, best
