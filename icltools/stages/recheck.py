"""Before stored results are used again: does the victim still give those answers?

A hash of code can't show what a function, a back end or a server depends on. Only asking can.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from icltools.attacks.confirming import agree
from icltools.errors import UserError
from icltools.records.jsonl import Record
from icltools.records.setup import clean_form, run_of
from icltools.stages.judges import Judges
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


class Recheck:
    def __init__(self, judges: Judges) -> None:
        self._judges = judges

    def __call__(self, stored: Sequence[Record]) -> None:
        """Raise an error if the victim of these records has changed since they were written."""
        records = [
            record for record in stored if "pred" in record and not self._judges.is_deterministic(record)
        ]
        forms = [clean_form(record) for record in records] + [
            record for record in records if record.get("attack", {}).get("edits")
        ]
        few = forms[:: max(len(forms) // FEW, 1)][:FEW]
        if not _differences(few, _stored(few), self._ask(few)):
            return
        first, second = self._ask(forms), self._ask(forms)
        is_noisy = _differences(forms, first, second) or any(
            run_of(record).get("disagreements") for record in records
        )
        allowed = NOISY_SHARE * len(forms) if is_noisy else 0
        if min(_differences(forms, _stored(forms), answers) for answers in (first, second)) > allowed:
            raise UserError(CHANGED)

    def _ask(self, forms: Sequence[Record]) -> list[Prediction]:
        repeat, answers = time.time_ns(), []  # a number that no kept reply has
        for form in forms:
            example = replace(Example.of(form), repeat=repeat)
            answers += self._judges.victim(form, example)[0]([example])
        self._judges.unbilled += sum(answer.requests for answer in answers)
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
