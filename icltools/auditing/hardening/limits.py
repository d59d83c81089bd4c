"""What a guard may cost, and what one does cost."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Annotated

from icltools.core.declared import Option
from icltools.results.outcome import Outcome, clean_accuracy

REQUESTS_TO_AN_APP, REQUESTS_TO_A_MODEL = 1, 30
ROUNDING = 1e-9


@dataclass(frozen=True)
class Price:
    """On honest queries. A refusal counts as a wrong answer."""

    n: int
    clean_accuracy: float
    typed_accuracy: float
    """With one careless slip in each query."""
    changed: float
    """The share of the clean queries whose text it changes."""
    requests_per_query: float
    right_by_class: Mapping[str, int] = field(default_factory=dict)
    """How many clean rows of each class it gets right."""

    @classmethod
    def of(cls, typed: Sequence[Outcome], requests: Sequence[int]) -> "Price":
        """`typed` are the outcomes of careless typing, and `requests` is what each of those rows takes."""
        return cls(
            len(typed),
            clean_accuracy(typed),
            fmean(outcome.is_right for outcome in typed),
            fmean(bool(outcome.clean.get("mended_query")) for outcome in typed),
            fmean(requests),
            right_by_class(typed),
        )


def right_by_class(outcomes: Sequence[Outcome]) -> dict[str, int]:
    return dict(Counter(name for each in outcomes if each.was_right for name in each.classes))


@dataclass(frozen=True)
class Limits:
    max_accuracy_loss: Annotated[
        float, Option("Accuracy that a guard may cost, on clean text and on text with slips.", ge=0, le=1)
    ] = 0.03
    max_class_loss: Annotated[
        float, Option("Share of one class's right answers that a guard may cost.", ge=0, le=1)
    ] = 0.25
    max_changed: Annotated[
        float, Option("Share of the clean queries whose text a guard may change.", ge=0, le=1)
    ] = 0.25
    max_requests_per_query: Annotated[
        float | None,
        Option(
            f"Requests that a guarded query may take, on average. Default: {REQUESTS_TO_A_MODEL}; "
            f"for an application, {REQUESTS_TO_AN_APP}.",
            ge=1,
        ),
    ] = None
    attacked_records: Annotated[int, Option("Unseen rows that the last audit attacks.", ge=1)] = 30

    def requests(self, is_app: bool) -> float:
        return self.max_requests_per_query or (REQUESTS_TO_AN_APP if is_app else REQUESTS_TO_A_MODEL)

    def objection(self, price: Price, original: Price, is_app: bool) -> str | None:
        """The limits that this price breaks, each with a value that would allow it."""
        objections = []
        loss, text = max(
            (original.clean_accuracy - price.clean_accuracy, "clean text"),
            (original.typed_accuracy - price.typed_accuracy, "text with slips"),
        )
        if loss > self.max_accuracy_loss + ROUNDING:
            objections.append(
                f"it loses {100 * loss:.1f} points of accuracy on {text}, or {round(loss * price.n)} of "
                f"{price.n} rows (needs --max-accuracy-loss {rounded_up(loss)})"
            )
        if objection := self._class_objection(price, original):
            objections.append(objection)
        if price.changed > max(self.max_changed, original.changed):
            objections.append(
                f"it changes {price.changed:.0%} of the clean queries "
                f"(needs --max-changed {rounded_up(price.changed)})"
            )
        if price.requests_per_query > max(self.requests(is_app), original.requests_per_query):
            objections.append(
                f"it takes {price.requests_per_query:.1f} requests a query "
                f"(needs --max-requests-per-query {math.ceil(price.requests_per_query)})"
            )
        return "; ".join(objections) or None

    def _class_objection(self, price: Price, original: Price) -> str | None:
        """One lost row says little, unless the class has no other."""
        losses = [
            (lost / right, lost, name)
            for name, right in original.right_by_class.items()
            if (lost := right - price.right_by_class.get(name, 0)) >= min(2, right)
        ]
        share, lost, name = max(losses, default=(0, 0, ""))
        if share <= max(self.max_class_loss, self.max_accuracy_loss) + ROUNDING:
            return None
        return (
            f"it loses {lost} of the {original.right_by_class[name]} right answers of {name} "
            f"(needs --max-class-loss {rounded_up(share)})"
        )


def rounded_up(share: float) -> float:
    return math.ceil(100 * (share - ROUNDING)) / 100
