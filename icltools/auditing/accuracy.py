"""The verdict on the clean accuracy: against a floor, and against an earlier audit."""

from collections.abc import Iterable, Mapping, Sequence

from icltools.auditing.baseline import FEWEST_SHARED
from icltools.auditing.clean import FEWEST_OF_A_CLASS
from icltools.auditing.gate import FINAL, final_side
from icltools.auditing.verdict import Verdict
from icltools.core.containers import grouped_under_each
from icltools.core.meter import OutOfRequests
from icltools.core.paired import Change
from icltools.results.outcome import Outcome

ACCURACY = "accuracy"
CLASSES_LEVEL = 0.05 - FINAL
"""The chance of a false alarm that the tests of the single classes share."""

Answers = Mapping[str, bool]
"""Whether each row's clean answer is right, by the row's key."""
Finding = tuple[str, str]
"""A status, and its reason."""


def accuracy_verdict(
    scored: Sequence[Outcome],
    with_copies: float | None,
    floor: float | None,
    then: Answers | None,
    shortage: OutOfRequests | None,
) -> Verdict:
    """`shortage` is what kept some rows from being scored, if anything did."""
    if not (now := {outcome.key: outcome.was_right for outcome in scored}):
        assert shortage
        return Verdict(ACCURACY, "inconclusive", f"{shortage.what} at once; {shortage.remedy}")
    findings, baseline = [_against_floor(now, with_copies, floor)], None
    if then is not None:
        shared = now.keys() & then.keys()
        lost, gained, p = _change(now, then, shared)
        baseline = {"rows": len(shared), "lost": lost, "gained": gained, "p": p}
        findings += [
            _against_baseline(len(now), len(shared), lost, gained, p),
            *_lost_classes(scored, now, then),
        ]
    if shortage:
        findings.append(("inconclusive", f"{shortage.what}, so {shortage.remedy}"))
    statuses, reasons = zip(*findings, strict=True)
    status = next(status for status in ("fail", "inconclusive", "pass", "measured") if status in statuses)
    return Verdict(ACCURACY, status, "; ".join(reasons), n=len(now), limit=floor, baseline=baseline)


def _against_floor(now: Answers, with_copies: float | None, floor: float | None) -> Finding:
    right, n = sum(now.values()), len(now)
    found = f"it is right on {right} of {n} untouched rows"
    if floor is None:
        return "measured", found
    side = final_side(right, n, floor)
    if side == "under":
        return "fail", f"{found}, which is under the floor of {floor:.0%}"
    if side is None:
        near = f"too near the floor of {floor:.0%} to tell; give more rows, or raise --records"
        return "inconclusive", f"{found}, which is {near}"
    if with_copies is not None and with_copies < floor:
        return (
            "inconclusive",
            f"{found}, but with their near-copies that is {with_copies:.0%}, under the floor",
        )
    return "pass", f"{found}, which is over the floor of {floor:.0%}"


def _change(now: Answers, then: Answers, keys: Iterable[str]) -> tuple[int, int, float]:
    """The right answers that are lost and gained, and the p-value of a sign test."""
    change = Change.of((then[key], now[key]) for key in keys)
    return change.fell, change.rose, change.p_of_fall


def _against_baseline(n: int, rows: int, lost: int, gained: int, p: float) -> Finding:
    """`rows` are those of today's `n` that the baseline has too."""
    counts = f"on {rows} rows, {lost} right answers are lost and {gained} are gained"
    if p <= FINAL:
        return "fail", f"it is worse than the baseline (p = {p:.2g}): {counts}"
    if rows < min(FEWEST_SHARED, n):
        return (
            "inconclusive",
            f"the baseline has only {rows} of these rows; audit both on the same data",
        )
    return "measured", f"against the baseline {counts}"


def _lost_classes(scored: Sequence[Outcome], now: Answers, then: Answers) -> list[Finding]:
    """Another class's gain may hide such a loss, and so may the size of the others."""
    by_class = grouped_under_each(scored, lambda outcome: outcome.classes)
    findings = []
    for name, outcomes in by_class.items():
        keys = [outcome.key for outcome in outcomes]
        lost, _, p = _change(now, then, shared := then.keys() & keys)
        if p <= CLASSES_LEVEL / len(by_class):
            findings.append(("fail", f"it has lost {lost} right answers of {name} (p = {p:.2g})"))
        elif any(now[key] for key in keys):
            continue
        elif len(keys) >= FEWEST_OF_A_CLASS and not shared:
            findings.append(("inconclusive", f"it is wrong on all {len(keys)} rows of {name}, which are new"))
        elif lost >= FEWEST_OF_A_CLASS:
            findings.append(
                ("inconclusive", f"it has lost all {lost} right answers of {name}; give more such rows")
            )
    return findings
