"""Before stored results are used again: does the victim still give those answers?

A hash of code can't show what a function, a back end or a server depends on. Only asking can.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from icltools.core.errors import UserError
from icltools.core.jsonl import Record
from icltools.data.records import clean_form, run_of
from icltools.data.tasks.example import Example, Prediction, agree
from icltools.system.running import Running

FEW = 6
"""So many stored answers are asked again. The others of the sample are asked only if one of these differs."""
JITTER = 0.05
"""How far a probability may move between two requests to the same model."""
NOISY_SHARE = 1 / 3
"""The share of the answers that may differ for a victim that also disagrees with itself."""
CHANGED = (
    "the model no longer gives the stored answers, so something that it depends on has changed; "
    "give another --out, or remove this one"
)


Systems = Callable[[Record], Running]
"""Gives the system that answered a record."""


class ChangedError(UserError):
    """The victim no longer gives the stored answers."""


def changed_rows(systems: Systems, stored: Sequence[Record]) -> set[str]:
    """The ids of the rows whose clean answer or success differs now.

    It raises `ChangedError` unless the victim's noise can explain them.
    """
    forms = _answered_forms(systems, stored)
    first = ask_again(systems, forms)
    changed = [(form, now) for form, now in zip(forms, first, strict=True) if not _is_as_stored(form, now)]
    is_noisy, lasting = any(run_of(record).get("disagreements") for record in stored), 0
    for (form, now), again in zip(changed, ask_again(systems, [form for form, _ in changed]), strict=True):
        is_noisy |= not is_alike(Example.of(form), now, again)
        lasting += not _is_as_stored(form, again)
    if lasting > (NOISY_SHARE * len(forms) if is_noisy else 0):
        raise ChangedError(CHANGED)
    return {form["id"] for form, _ in changed}


def seems_unchanged(systems: Systems, stored: Sequence[Record]) -> bool:
    """Whether a few of the answers are still the same."""
    forms = _answered_forms(systems, stored)
    few = forms[:: max(len(forms) // FEW, 1)][:FEW]
    return all(map(_is_as_stored, few, ask_again(systems, few)))


def _answered_forms(systems: Systems, stored: Sequence[Record]) -> list[Record]:
    """Each row's clean form, and each edited or broken one, for a victim that can change unseen."""
    records = [each for each in stored if "pred" in each and not systems(each).system.can("determinism")]
    forms = list({record["id"]: clean_form(record) for record in records}.values())
    attacked = [record for record in records if "attack" in record]
    return forms + [
        each for each in attacked if each["attack"].get("edits") or each["attack"]["status"] == "success"
    ]


def ask_again(systems: Systems, forms: Sequence[Record]) -> list[Prediction]:
    repeat, answers = time.time_ns(), []  # a number that no kept reply has
    for form in forms:
        example = replace(Example.of(form), repeat=repeat)
        answers += systems(form).victim(example)([example])
    return answers


def is_alike(example: Example, first: Prediction, second: Prediction) -> bool:
    """Whether two answers could come from one model. Near a tie, probabilities tell more than labels."""
    if first.probs and second.probs:
        return all(abs(share - second.probs.get(label, 0)) <= JITTER for label, share in first.probs.items())
    return agree(example, first, second)


def stored_prediction(form: Mapping[str, Any]) -> Prediction:
    return Prediction(form["pred"], form.get("probs", {}))


def _is_as_stored(form: Record, now: Prediction) -> bool:
    return is_alike(Example.of(form), stored_prediction(form), now)
