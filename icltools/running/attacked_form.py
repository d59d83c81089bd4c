"""An attack's outcome, written as a record."""

from dataclasses import asdict

from icltools.attacks.attempt import Attempt
from icltools.attacks.outcome import Result
from icltools.records.jsonl import Record
from icltools.records.setup import without, without_predictions


def attacked_form(
    record: Record, recipe: str, outcome: Result, attempt: Attempt, similarity: float | None
) -> Record:
    """The record in its attacked form, with the clean value of all that changed under `attack`."""
    before, after = outcome.clean.example, outcome.best.example
    changed: Record = {name: text for name, text in after.query.fields.items() if text != record[name]}
    if after.query.label != before.query.label and after.query.choices:
        changed["label"] = after.query.label
    if after.demos != before.demos:
        changed["demos"] = [demo.to_json(after.task.label_key) for demo in after.demos]
    if after.template.variant != before.template.variant:
        changed["template_variant"] = after.template.variant
    least, greatest = attempt.objectives
    attack = {
        "recipe": recipe,
        "status": outcome.status,
        "reason": outcome.reason,
        "found_by": attempt.found_by,
        **attempt.notes,
        "similarity": similarity,
        "queries": attempt.queries,
        "candidates": attempt.candidates,
        "spread": greatest - least,
        "edits": [asdict(edit) for edit in outcome.best.edits],
        "clean": {**{name: record.get(name) for name in changed}, **outcome.clean.prediction.to_json()},
    }
    attack = {name: value for name, value in attack.items() if value is not None}
    if attempt.refuted:
        attack["refuted"] = attempt.refuted
    if attempt.refusals:
        attack["refused"] = attempt.refusals
    if attempt.unreadable:
        attack["unreadable"] = {"count": len(attempt.unreadable), **asdict(attempt.unreadable[0])}
        if attempt.is_unread_by_chance:
            attack["unreadable"]["by_chance"] = True
    kept = without_predictions(without(record, "prompt") if changed else record)
    return {**kept, **changed, **outcome.best.prediction.to_json(), "attack": attack}
