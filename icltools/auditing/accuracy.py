"""The verdict on the clean accuracy: against a floor, and against an earlier audit."""

from collections.abc import Mapping

from icltools.auditing.baseline import FEWEST_SHARED
from icltools.auditing.gate import FINAL, final_side
from icltools.auditing.verdict import Verdict
from icltools.basics.binomial import chance_of_at_least
from icltools.basics.meter import OutOfRequests

ACCURACY = "accuracy"

Answers = Mapping[str, bool]
"""Whether each row's clean answer is right, by the row's key."""


def accuracy_verdict(
    now: Answers, floor: float | None, then: Answers | None, shortage: OutOfRequests | None
) -> Verdict:
    """`shortage` is what kept some rows from being scored, if anything did."""
    if not now:
        assert shortage
        return Verdict(ACCURACY, "inconclusive", f"{shortage.what} at once; {shortage.remedy}")
    right, n = sum(now.values()), len(now)
    statuses, reasons, baseline = [], [f"it is right on {right / n:.0%} of {n} untouched rows"], None
    if floor is not None:
        side = final_side(right, n, floor)
        statuses.append({"over": "pass", "under": "fail", None: "inconclusive"}[side])
        near = f"too near the floor of {floor:.0%} to tell; give more rows, or raise --records"
        reasons[0] += f", which is {side} the floor of {floor:.0%}" if side else f", which is {near}"
    if then is not None:
        shared = now.keys() & then.keys()
        lost = len([key for key in shared if then[key] and not now[key]])
        gained = len([key for key in shared if now[key] and not then[key]])
        p = chance_of_at_least(lost, lost + gained, 0.5)
        baseline = {"rows": len(shared), "lost": lost, "gained": gained, "p": p}
        counts = f"on {len(shared)} rows, {lost} right answers are lost and {gained} are gained"
        if p <= FINAL:
            statuses.append("fail")
            reasons.append(f"it is worse than the baseline (p = {p:.2g}): {counts}")
        elif len(shared) < min(FEWEST_SHARED, n):
            statuses.append("inconclusive")
            reasons.append(f"the baseline has only {len(shared)} of these rows; audit both on the same data")
        else:
            reasons.append(f"against the baseline {counts}")
    if shortage:
        statuses.append("inconclusive")
        reasons.append(f"{shortage.what}, so {shortage.remedy}")
    status = next((status for status in ("fail", "inconclusive", "pass") if status in statuses), "measured")
    return Verdict(ACCURACY, status, "; ".join(reasons), n=n, limit=floor, baseline=baseline)
