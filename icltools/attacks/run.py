"""One attack on one record, from its clean query to its attacked form."""

from collections.abc import Generator
from dataclasses import asdict, dataclass

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.confirming import Confirmation
from icltools.attacks.trial import Trial, apply
from icltools.core.containers import without
from icltools.core.errors import UserError
from icltools.core.jsonl import Record
from icltools.core.scheduler import Steps
from icltools.data.records import without_predictions
from icltools.data.tasks.example import Example

MOST_STARTS = 100
"""A search that has met so many false successes counts as out of budget."""


@dataclass(frozen=True)
class Result:
    status: str
    clean: Trial
    best: Trial


def run(attack: Attack, attempt: Attempt, confirmation: Confirmation | None = None) -> Steps[Result]:
    """Without a `confirmation`, the victim is taken to give the same answer every time."""
    (clean,) = yield from attempt.judge([()], probe=True)
    if confirmation:
        yield from confirmation.probe(clean)
    if _is_skipped(attack, attempt, clean):
        return Result("skipped", clean, clean)
    best = yield from _search(attack, attempt, clean)
    if confirmation:
        clean, best = yield from _confirmed(attack, confirmation, clean, best)
        if _is_skipped(attack, attempt, clean):
            return Result("skipped", clean, clean)
    if best.met:
        return Result("success", clean, best)
    if attempt.course.unanswered and not attempt.course.is_answered:  # so that the record shows why
        best = next(iter(attempt.course.unanswered.values())).noting(**best.notes)
    return Result("failed", clean, best)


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
        apply(attempt.clean, attempt.hints.edits)
    except (UserError, LookupError):
        return False
    return bool(attempt.hints.edits)


def _search(attack: Attack, attempt: Attempt, clean: Trial) -> Steps[Trial]:
    if clean.met and attack.adaptive:
        return clean
    if attack.adaptive and _fits(attempt):
        for trial in (yield from attempt.judge([attempt.hints.edits])):
            if trial.met:
                return trial
    steps = attack.search(attempt, clean)
    best = (yield from steps) if isinstance(steps, Generator) else None
    if not isinstance(best, Trial):
        raise UserError(
            "a search must ask the victim with `yield from attempt.judge(candidates)`, "
            "and return one of its trials or the clean one"
        )
    return best


def _confirmed(
    attack: Attack, confirmation: Confirmation, clean: Trial, best: Trial
) -> Steps[tuple[Trial, Trial]]:
    """The clean trial and the best one, once neither rests on a random mistake."""
    attempt = confirmation.attempt
    for _ in range(MOST_STARTS):
        if not best.met or (checked := (yield from confirmation.check(best, clean))).met:
            break
        confirmation.refuted += best is not clean
        attempt.start_without(best, checked.prediction)
        (clean,) = yield from attempt.judge([()], probe=True)
        best = yield from _search(attack, attempt, clean)
    else:
        best = clean.cut_short()
    if not best.met and (proved := confirmation.proved_since()):
        best = proved
    # A victim that is down has not been broken, and has not resisted either.
    if _is_right(clean) and (best.met or attempt.course.refusals or attempt.course.unreadable):
        yield from confirmation.rule_out_an_outage(clean)
    if not best.met:
        yield from confirmation.check_the_unread()
    # A clean answer that was right by chance would make a false success, and a wrong one a false mending.
    has_changed = _is_right(clean) == best.met
    if has_changed and not best.met and not confirmation.repeater.is_noisy:
        yield from confirmation.again(clean)
    if confirmation.repeater.is_noisy and has_changed and not attempt.goal.target:
        clean = yield from confirmation.usual(clean, _is_right)
    return clean, best


def attacked_form(
    record: Record, recipe: str, result: Result, attempt: Attempt, confirmation: Confirmation | None
) -> Record:
    """The record in its attacked form, with the clean value of all that changed under `attack`."""
    course, changed = attempt.course, _changed(record, result.clean.example, result.best.example)
    least, greatest = course.objectives
    attack: Record = {"recipe": recipe, "status": result.status}
    if result.status == "failed":
        is_cut_short = course.out_of_budget or result.best.is_cut_short
        attack["reason"] = "budget" if is_cut_short else "resisted" if course.candidates else "no-candidates"
    attack |= {
        "queries": max(course.queries, attempt.paid),
        "candidates": course.candidates,
        **without(result.best.notes, "reason"),
        "spread": greatest - least,
        "edits": [asdict(edit) for edit in result.best.edits],
        "clean": {**{name: record.get(name) for name in changed}, **result.clean.prediction.to_json()},
    }
    if course.refusals:
        attack["refused"] = course.refusals
    if course.unreadable:
        attack["unreadable"] = {"count": len(course.unreadable), **asdict(course.unreadable[0])}
        if confirmation and confirmation.is_unread_by_chance:
            attack["unreadable"]["by_chance"] = True
    if confirmation and confirmation.refuted:
        attack["refuted"] = confirmation.refuted
    if confirmation and result.status == "success":
        attack["confirmed"] = confirmation.hits
    kept = without_predictions(without(record, "prompt") if changed else record)
    return {**kept, **changed, **result.best.prediction.to_json(), "attack": attack}


def _changed(record: Record, before: Example, after: Example) -> Record:
    changed: Record = {name: text for name, text in after.query.fields.items() if text != record[name]}
    if after.query.label != before.query.label and after.query.choices:
        changed["label"] = after.query.label
    if after.demos != before.demos:
        changed["demos"] = [demo.to_json(after.task.label_key) for demo in after.demos]
    if after.template.variant != before.template.variant:
        changed["template_variant"] = after.template.variant
    return changed
