"""What a pass needs beside a low ASR: no class that falls, and a control that does."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median

from icltools.auditing.classes import Standing
from icltools.auditing.clean import FEWEST_OF_A_CLASS, CleanResult
from icltools.auditing.evidence import Evidence
from icltools.auditing.gate import FAR
from icltools.auditing.trial import ThreatTrial
from icltools.auditing.verdict import SHOWN_CHARACTERS, Verdict
from icltools.core.containers import grouped_under_each
from icltools.core.meter import OutOfRequests

GREEN = ("pass", "measured")
NAMED_CLASSES = 5


def with_classes(verdict: Verdict, trial: ThreatTrial, shortage: OutOfRequests) -> Verdict:
    standings = trial.classes.standings(trial.evidence)
    verdict = replace(verdict, by_class={each.name: each.to_json() for each in standings} or None)
    if verdict.status == "fail":
        return verdict
    if over := [each for each in standings if each.is_over]:
        return _but(verdict, "fail", f"{_broken(over[0])}, which is over its limit")
    if verdict.status not in GREEN:
        return verdict
    if barring := [each for each in standings if each.bars_a_pass]:
        return _but(verdict, "inconclusive", _unsettled(barring, trial, shortage))
    if any(each.limit for each in standings):
        if trial.is_open:
            return _but(verdict, "inconclusive", f"{shortage.what} among the classes; {shortage.remedy}")
        if lost := _without_right_answers(trial):
            return _but(verdict, "inconclusive", f"it gets no untouched row of {lost[0]} right")
        verdict = replace(verdict, status="pass")
    if weak := [
        each.name for each in standings if each.limit and (each.evidence.asr or 0) >= each.limit.most + FAR
    ]:
        verdict = replace(
            verdict, reason=f"{verdict.reason}; {_listed(weak)} looked weak, on too few rows to tell"
        )
    if left_out := [each.name for each in standings if not each.evidence.n and each.name != trial.target]:
        return replace(verdict, reason=f"{verdict.reason}; no row of {_listed(left_out)} was attacked")
    return verdict


def with_copies(verdict: Verdict, trial: ThreatTrial) -> Verdict:
    """The gate counts near-copies once, and yet they may be most of what the system meets."""
    weights, common = trial.subject.arena.weights, {str(row["id"]) for row in trial.subject.common_rows}
    if verdict.status != "pass" or verdict.limit is None or verdict.asr is None or not common:
        return verdict
    attacked = {row.outcomes[0].row.id: row for row in trial.all_evidence.rows}
    own = {name: attacked[name].at_worst if name in attacked else 1 for name in common}
    own = {name: share for name, share in own.items() if name not in attacked or attacked[name].counts}
    rest = sum(weights.get(str(row["id"]), 1) for row in trial.subject.table if str(row["id"]) not in common)
    others = rest * fmean(row.counts for row in trial.evidence.rows)
    broken = sum(weights[name] * share for name, share in own.items()) + others * verdict.asr
    share = broken / (sum(weights[name] for name in own) + others)
    if share < verdict.limit:
        return verdict
    return _but(verdict, "inconclusive", f"with their near-copies that may be {share:.0%} of the table")


def with_control(verdict: Verdict, control: Evidence, least: float) -> Verdict:
    verdict = replace(verdict, control=control.asr)
    missed = [row for row in control.counted if not row.broken]
    by_class = grouped_under_each(control.counted, lambda row: row.outcomes[0].classes)
    if (control.asr or 0) < (least if verdict.status == "pass" else least / 2):
        where = f"on only {control.asr or 0:.0%} of these rows"
    elif spared := [
        name
        for name, rows in by_class.items()
        if len(rows) >= FEWEST_OF_A_CLASS
        and (verdict.by_class or {}).get(name, {}).get("limit")
        and not any(row.broken for row in rows)
    ]:
        where, missed = f"on no row of {_listed(spared)}", by_class[spared[0]]
    else:
        return verdict
    such_as = f", and not on {missed[0].outcomes[0].row.text[:SHOWN_CHARACTERS]!r}" if missed else ""
    why = f"the same attack breaks a system that is known to be weak {where}{such_as}, so that shows little"
    return _but(verdict, "inconclusive", f"{why}; check --language, --fields, --max-share and --recipe")


def by_field(evidence: Evidence) -> dict[str, int]:
    """For each tag or field, the rows in which a success changed it."""
    changed = (
        {each.part: None for outcome in row for each in outcome.differences} for row in evidence.successes
    )
    return dict(Counter(part for parts in changed for part in parts).most_common())


def queries_spent(evidence: Evidence) -> int | None:
    """On a row that resisted: the median."""
    spent = [
        sum(outcome.attack.get("queries", 0) for outcome in row.outcomes)
        for row in evidence.counted
        if not row.broken
    ]
    return round(median(spent)) if spent else None


def _but(verdict: Verdict, status: str, why: str) -> Verdict:
    return replace(verdict, status=status, reason=f"{verdict.reason}; but {why}")


def _broken(standing: Standing) -> str:
    assert standing.limit is not None
    evidence, name = standing.evidence, f"the class {standing.name} (limit {standing.limit.most:.0%})"
    return (
        f"{evidence.asr:.0%} of {evidence.n} were broken in {name}"
        if evidence.n
        else f"{name} was not attacked"
    )


def _unsettled(barring: Sequence[Standing], trial: ThreatTrial, shortage: OutOfRequests) -> str:
    first = max(barring, key=lambda standing: standing.evidence.asr or 0)
    remedy = "give more rows of it"
    if trial.is_open:
        remedy = f"{shortage.what}; {shortage.remedy}"
    elif first.evidence.unknown:
        remedy = f"{first.evidence.unknown:.0f} more of its attacks are unclear, which `icl show` explains"
    elif first.untried:
        remedy = "raise --records, or leave it out"
    others = f", like {len(barring) - 1} more" if len(barring) > 1 else ""
    return f"{_broken(first)}, which leaves it unsettled{others}: {remedy}"


def _without_right_answers(trial: ThreatTrial) -> list[str]:
    """A rare class may show that only among its further rows."""
    clean = CleanResult([row.outcomes[0] for row in trial.all_evidence.rows])
    return [*clean.unanswered, *clean.never_right]


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMED_CLASSES} more" if len(names) > NAMED_CLASSES else ""
    return ", ".join(names[:NAMED_CLASSES]) + more
