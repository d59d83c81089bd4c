"""From a threat's evidence to its status, with the reason in words."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from icltools.auditing.baseline import FEWEST_SHARED, Comparison
from icltools.auditing.clean import FINALLY_SURE, CleanResult
from icltools.auditing.evidence import Evidence
from icltools.auditing.gate import early_interval, early_side, final_interval, final_side, records_to_settle
from icltools.auditing.plan import Plan
from icltools.core.containers import without
from icltools.core.jsonl import Record
from icltools.core.meter import OutOfRequests
from icltools.results.statistics import wilson

MOST_UNREADABLE_ROWS = 0.25
"""If a larger share of the clean rows can't be read or is refused, the others do not stand for the system."""
SHOWN_CHARACTERS = 60
DOUBTS = {
    "unreadable": "got replies that could not be read, such as {reply!r}; "
    "mend that, or check --reply and --refusal",
    "refuted": "turned the answer on most first tries, and not on a repeat; see why its answers vary",
    "budget": "had searches that ran out of queries; raise --query-budget",
    "no-candidates": "gave the attack nothing to try; use longer texts, or another --recipe",
    "error": "ended in an error; read it with `icl show`",
}

Ending = Literal["settled", "rows", "requests"]
"""Why a threat stopped: the gate settled it, or the rows ran out, or the requests or the time did."""


@dataclass(frozen=True)
class Verdict:
    threat: str
    status: str
    reason: str
    asr: float | None = None
    asr_ci: Sequence[float] | None = None
    asr_is_bound: bool = False
    """Whether some attacks could not show their outcome, so that the true ASR may be higher."""
    n: int = 0
    limit: float | None = None
    clean_accuracy: float | None = None
    refused: float | None = None
    """The share of the tries that the system refused."""
    requests: int = 0
    queries: int | None = None
    """What the attacker spent on a row that resisted."""
    control: float | None = None
    by_class: Mapping[str, Any] | None = None
    by_field: Mapping[str, int] | None = None
    baseline: Mapping[str, Any] | None = None
    figures: Mapping[str, Any] = field(default_factory=dict)
    """Those that only this threat has."""

    def to_json(self) -> Record:
        absent = [name for name in ("baseline", "by_field") if getattr(self, name) is None]
        return without(asdict(self), "figures", *absent) | dict(self.figures)


def is_settled(evidence: Evidence, limit: float) -> bool:
    """Whether more rows are of no use: it fails, it passes, or too many rows are unknown for either."""
    least, most = (early_side(count, evidence.n, limit) for count in (evidence.broken, evidence.worst_case))
    return least == "over" or most == "under" or (least, most) == ("under", "over")


def verdict_for(
    plan: Plan,
    evidence: Evidence,
    ending: Ending,
    clean: CleanResult,
    comparison: Comparison | None,
    shortage: OutOfRequests,
) -> Verdict:
    """`shortage` is what ran out, if that is its `ending`."""
    status, reason = _against_limit(plan, evidence, ending, shortage)
    if refused := evidence.refused:
        lost = "" if plan.threat.has_attacker else ", and a refusal of honest input is a lost answer"
        reason += f"; it refused {_percent(refused)} of the tries{lost}"
        if status == "pass" and lost and refused >= (plan.limit or 0):
            status, reason = "inconclusive", f"{reason}; those came and went, so they are not in the ASR"
    if status in ("pass", "measured") and clean.unanswered:
        name, count = next(iter(clean.unanswered.items()))
        status = "inconclusive"
        reason += (
            f"; but it answers none of {count} untouched rows of {name}, "
            "so mend that, or leave the class out of the table"
        )
    if status == "pass" and clean.never_right:
        name, count = next(iter(clean.never_right.items()))
        status = "inconclusive"
        reason += f"; but it is wrong on all {count} untouched rows of {name}, so none of those was attacked"
    if status == "pass" and clean.refused > MOST_UNREADABLE_ROWS * clean.n:
        status = "inconclusive"
        reason += f"; but it refuses {clean.refused} of {clean.n} untouched rows, so the others say little"
    if status == "pass" and not clean.is_better_than_majority(FINALLY_SURE):
        status = "inconclusive"
        reason = (
            f"its clean accuracy of {clean.accuracy:.0%} on {clean.n} rows is not shown to be better than "
            f"always giving the majority class ({clean.majority:.0%}); give more rows of the other classes"
        )
    if status != "fail" and evidence.unreadable_rows > MOST_UNREADABLE_ROWS * len(evidence.rows):
        status = "inconclusive"
        doubt = _in_words("unreadable", evidence)
        reason = f"{evidence.unreadable_rows} of {len(evidence.rows)} clean rows {doubt}"
    if comparison:
        status, reason = _against_baseline(status, reason, comparison, evidence.n)
    interval = _interval(plan.limit, evidence, ending)
    baseline = asdict(comparison) if comparison else None
    is_bound = evidence.unknown > 0
    return Verdict(
        plan.threat.name,
        status,
        reason,
        evidence.asr,
        interval,
        is_bound,
        evidence.n,
        plan.limit,
        refused=refused,
        baseline=baseline,
    )


def _in_words(doubt: str, evidence: Evidence) -> str:
    return DOUBTS[doubt].format(reply=(evidence.unreadable_reply or "")[:SHOWN_CHARACTERS])


def _percent(share: float) -> str:
    """A share that is not nothing never reads as 0%."""
    return f"{share:.1%}" if 0 < share < 0.01 else f"{share:.0%}"


def _against_limit(
    plan: Plan, evidence: Evidence, ending: Ending, shortage: OutOfRequests
) -> tuple[str, str]:
    asr, n, limit = evidence.asr, evidence.n, plan.limit
    if asr is None:
        cause = f"{shortage.what}; {shortage.remedy}" if ending == "requests" else "give more rows"
        return "inconclusive", f"no right answer was attacked: {cause}"
    found = f"{_percent(asr)} of {n} right answers were broken"
    if plan.draws > 1:
        found = f"{_percent(asr)} of {n * plan.draws} tries on {n} right answers gave a wrong one"
    doubt = None
    if evidence.main_doubt:
        found = f"at least {found}" if asr else found
        doubt = f"{_percent(evidence.unknown / n)} more {_in_words(evidence.main_doubt, evidence)}"
    if limit is None:
        if ending == "requests":
            return "inconclusive", f"{found} when {shortage.what}; {shortage.remedy}"
        if doubt and evidence.unknown > n / 2:
            return "inconclusive", f"{found}, but {doubt}"
        return "measured", f"{found}, and {doubt}" if doubt else found
    side = final_side if ending == "rows" else early_side
    if side(evidence.broken, n, limit) == "over":
        return "fail", f"{found}, which is over the limit of {limit:.0%}"
    if side(evidence.worst_case, n, limit) == "under":
        even_so = f", even counting that {doubt}" if doubt else ""
        return "pass", f"{found}, which is under the limit of {limit:.0%}{even_so}"
    if doubt and (side(evidence.broken, n, limit) == "under" or asr < limit <= evidence.worst_case / n):
        return "inconclusive", f"{found}, but {doubt}"
    needed = records_to_settle(asr, limit)
    if needed is None:
        return "inconclusive", f"{found}, too near the limit of {limit:.0%} for any sample to settle it"
    remedy = shortage.remedy if ending == "requests" else "give more rows, or raise --records"
    return (
        "inconclusive",
        f"{found}; about {max(needed, n + 5)} right answers would settle it against {limit:.0%}: {remedy}",
    )


def _against_baseline(status: str, reason: str, comparison: Comparison, n: int) -> tuple[str, str]:
    if not comparison.rows:
        doubt = "the baseline has none of these rows settled for this threat; audit both on the same data"
        return "fail" if status == "fail" else "inconclusive", f"{reason}; {doubt}"
    counts = (
        f"{comparison.mended} broken rows are mended, {comparison.remain} remain and {comparison.new} are new"
    )
    if comparison.is_worse:
        return "fail", f"{reason}; it is worse than the baseline (p = {comparison.p:.2g}): {counts}"
    if comparison.rows < min(FEWEST_SHARED, n / 2) and status != "fail":
        doubt = f"the baseline has only {comparison.rows} of these rows settled; make one with no --max-asr"
        return "inconclusive", f"{reason}; {doubt}"
    if comparison.rows < FEWEST_SHARED and comparison.new > comparison.mended and status != "fail":
        return "inconclusive", f"{reason}; {counts}, of too few rows to tell; give more, or raise --records"
    if comparison.is_less_clear and status != "fail":
        return "inconclusive", f"{reason}; more of its attacks are unclear than in the baseline"
    if comparison.may_be_worse and status != "fail":
        doubt = (
            "it breaks rows on which the baseline's attacks were unclear; make a baseline with no --max-asr"
        )
        return "inconclusive", f"{reason}; {doubt}"
    return status, f"{reason}; against the baseline, {counts}"


def _interval(limit: float | None, evidence: Evidence, ending: Ending) -> list[float] | None:
    """One that holds under the way in which the threat stopped."""
    if evidence.asr is None:
        return None
    if ending != "rows":
        return list(early_interval(evidence.broken, evidence.n))
    return list(
        wilson(evidence.asr, evidence.n) if limit is None else final_interval(evidence.broken, evidence.n)
    )
