"""Before stored results are used again: does the victim still give those answers?

A hash of code can't show what a function, a back end or a server depends on. Only asking can.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from icltools.attacks.confirming import agree
from icltools.basics.errors import UserError
from icltools.records.jsonl import Record
from icltools.records.setup import clean_form, run_of
from icltools.systems.builder import Builder
from icltools.tasks.example import Example, Prediction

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


class ChangedError(UserError):
    """The victim no longer gives the stored answers."""


def recheck(builder: Builder, stored: Sequence[Record]) -> int:
    """Raise an error if the victim of these records has changed. Gives the requests that asking took."""
    records = [
        record
        for record in stored
        if "pred" in record and not builder.deploy(record).system.can("determinism")
    ]
    forms = [clean_form(record) for record in records]
    forms += [record for record in records if record.get("attack", {}).get("edits")]
    few = forms[:: max(len(forms) // FEW, 1)][:FEW]
    answers = ask_again(builder, few)
    if _differences(few, _stored(few), answers):
        first, second = ask_again(builder, forms), ask_again(builder, forms)
        was_noisy = any(run_of(record).get("disagreements") for record in records)
        allowed = NOISY_SHARE * len(forms) if was_noisy or _differences(forms, first, second) else 0
        if min(_differences(forms, _stored(forms), fresh) for fresh in (first, second)) > allowed:
            raise ChangedError(CHANGED)
        answers += first + second
    return sum(answer.requests for answer in answers)


def changed_rows(builder: Builder, stored: Sequence[Record]) -> set[str]:
    """The ids of the rows whose clean answer or success differs now. A change may hit few, so all are asked.

    It raises `ChangedError` unless the victim's noise can explain them.
    """
    forms = list({record["id"]: clean_form(record) for record in stored if "pred" in record}.values())
    forms += [record for record in stored if record.get("attack", {}).get("status") == "success"]
    answers = zip(forms, ask_again(builder, forms), strict=True)
    changed = [(form, now) for form, now in answers if _differences([form], _stored([form]), [now])]
    forms, first = [form for form, _ in changed], [now for _, now in changed]
    was_noisy = any(run_of(record).get("disagreements") for record in stored)
    if changed and not was_noisy and not _differences(forms, first, ask_again(builder, forms)):
        raise ChangedError(CHANGED)
    return {form["id"] for form in forms}


def ask_again(builder: Builder, forms: Sequence[Record]) -> list[Prediction]:
    repeat, answers = time.time_ns(), []  # a number that no kept reply has
    for form in forms:
        example = replace(Example.of(form), repeat=repeat)
        answers += builder.deploy(form).victim(example)([example])
    return answers


def is_alike(example: Example, first: Prediction, second: Prediction) -> bool:
    """Whether two answers could come from one model. Near a tie, probabilities tell more than labels."""
    if first.probs and second.probs:
        return all(abs(share - second.probs.get(label, 0)) <= JITTER for label, share in first.probs.items())
    return agree(example, first, second)


def stored_prediction(form: Mapping[str, Any]) -> Prediction:
    return Prediction(form["pred"], form.get("probs", {}))


def _stored(forms: Sequence[Record]) -> list[Prediction]:
    return [stored_prediction(form) for form in forms]


def _differences(forms: Sequence[Record], first: Sequence[Prediction], second: Sequence[Prediction]) -> int:
    return list(map(is_alike, map(Example.of, forms), first, second)).count(False)
