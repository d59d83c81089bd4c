"""All that an audit's page says, as plain values."""

from collections.abc import Sequence

from icltools.auditing.auditor import Auditor
from icltools.auditing.options import LIMITS, AuditOptions
from icltools.auditing.own_answers import OwnAnswers
from icltools.auditing.page import Outline
from icltools.auditing.trial import ThreatTrial
from icltools.core.containers import grouped
from icltools.core.traits import THREATS
from icltools.data.records import run_of
from icltools.results.outcome import Form, Outcome
from icltools.system.system import System

EXAMPLES = 3
FROZEN = "An edited query kept its demos, since you gave `--retrieval frozen`."
REFUSAL = (
    "An attacker who only forces a refusal, which counts as no success. If that answer is "
    "a wrong one to you, give some rows that label in place of `--refusal`."
)
UNLABELLED = "Whether its answers are any good. With no labels, icl sees only whether they change."
ALWAYS = "No search finds every attack. A pass holds for these attacks, on rows like these."


def outline_of(
    auditor: Auditor, options: AuditOptions, own: OwnAnswers | None, *, requests: int, seconds: float
) -> Outline:
    running, trials, clean = auditor.subject.running, auditor.tested, auditor.clean
    broken = {threat.name: _examples(trial) for threat, trial in trials.items()}
    return Outline(
        system=running.called.get(running.scoring["model"], str(running.source.run["model"])),
        defenses=list(map(str, running.system.defenses)),
        verdicts=[(own.in_verdict(verdict) if own else verdict).to_json() for verdict in auditor.verdicts()],
        failing={name: [row[0].record for row in rows] for name, rows in broken.items() if rows},
        attacks={
            threat.name: [attack.name for attack in trial.plan.attacks] for threat, trial in trials.items()
        },
        fields={threat.name: trial.fields for threat, trial in trials.items() if threat.edits_the_query},
        has_labels=not own,
        clean_rows=clean.n if clean else 0,
        clean_accuracy=clean.accuracy if clean else None,
        warnings=_warnings(
            auditor, [record for trial in trials.values() for record in trial.evidence.records]
        ),
        not_tested=[*([UNLABELLED] if own else []), *_not_tested(auditor, running.system)],
        tips=[tip for threat, trial in trials.items() for tip in threat.tips(trial)],
        requests=requests,
        seconds=seconds,
        command=options.command("audit", *LIMITS),
        harden_command=None if options.settings.guard else options.harden_command,
        folder=str(auditor.subject.arena.folder.shown),
    )


def _examples(trial: ThreatTrial) -> list[list[Outcome]]:
    """Those of a class that is over its limit come first."""
    over = {each.name for each in trial.classes.standings(trial.evidence) if each.is_over}
    return sorted(trial.all_evidence.successes, key=lambda row: over.isdisjoint(row[0].classes))[:EXAMPLES]


def _warnings(auditor: Auditor, records: Sequence[Form]) -> list[str]:
    """What holds of the whole system, and so is said once."""
    warnings, clean = [], auditor.clean
    repeats, disagreements = (
        sum(run_of(record).get(name, 0) for record in records) for name in ("repeats", "disagreements")
    )
    if disagreements:
        warnings.append(
            f"Asked the same thing again, the system gave another answer {disagreements} times in {repeats}. "
            "So a success counts only if it held in 4 of 5 repeats."
        )
    if clean and clean.unreadable and not clean.void:
        warnings.append(f"{clean.unreadable_in_words}.")
    if changed := [outcome for outcome in auditor.scored if outcome.clean.get("mended_query")]:
        warnings.append(f"The defences changed {len(changed)} of {len(auditor.scored)} clean queries.")
    if lost := auditor.subject.running.lost_turns(auditor.subject.rows):
        warnings.append(f"{lost[0].upper()}{lost[1:]}.")
    return warnings


def _not_tested(auditor: Auditor, system: System) -> list[str]:
    reasons = {threat.name: trial.plan.not_applicable for threat, trial in auditor.trials.items()}
    by_reason = grouped(THREATS.values(), lambda threat: reasons.get(threat.name, "left out by --threats"))
    lines = [
        f"{', '.join(threat.title for threat in threats)}: {reason}."
        for reason, threats in by_reason.items()
        if reason
    ]
    lines += [line for threat, trial in auditor.tested.items() for line in threat.not_tested(trial)]
    if system.can("pool") and not system.can("fixed demos") and auditor.settings.retrieval == "frozen":
        lines.append(FROZEN)
    if system.model_option("refusal"):
        lines.append(REFUSAL)
    return [*lines, ALWAYS]
