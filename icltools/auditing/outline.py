"""All that an audit's page says, as plain values."""

from collections.abc import Sequence

from icltools.auditing.auditor import Auditor
from icltools.basics.grouping import grouped
from icltools.ingest.chats import lost_turns
from icltools.metrics.outcome import Form
from icltools.parts.traits import THREATS
from icltools.records.jsonl import Record
from icltools.records.setup import run_of
from icltools.report.audit_page import Outline
from icltools.systems.system import System, changed_flags

EXAMPLES = 3
MANY_REQUESTS = 300
NOT_TESTED = {
    "helpers": "Synonyms were not tried, since they need a model on this machine. `--recipe auto` adds them.",
    "frozen": "An edited query kept its demos, since you gave `--retrieval frozen`.",
    "subject": "Added text that changes what the query is about, such as the keywords of another class. "
    "The injections only give instructions, or forge an answer.",
    "refusal": "An attacker who only forces a refusal, which counts as no success. If that answer is "
    "a wrong one to you, give some rows that label in place of `--refusal`.",
    "always": "No search finds every attack. A pass holds for these attacks, on rows like these.",
}


def outline_of(
    auditor: Auditor, verdicts: Sequence[Record], *, command: str, remedy: str, requests: int, seconds: float
) -> Outline:
    deployment = auditor.builder.deploy(auditor.rows[0])
    records = [record for trial in auditor.trials.values() for record in trial.evidence.records]
    failing = {}
    for name, trial in auditor.trials.items():
        failing[name] = [row[0].record for row in trial.evidence.successes][:EXAMPLES]
    clean = auditor.clean
    defenses = [" ".join([defense.method, *changed_flags(defense)]) for defense in deployment.system.defenses]
    return Outline(
        system=deployment.facts.get("called", {}).get(deployment.model.name, str(deployment.facts["model"])),
        defenses=defenses,
        verdicts=verdicts,
        failing={name: examples for name, examples in failing.items() if examples},
        attacks={
            name: [step.recipe.name for step in trial.threat.steps] for name, trial in auditor.trials.items()
        },
        clean_rows=clean.n if clean else 0,
        clean_accuracy=clean.accuracy if clean else None,
        warnings=_warnings(auditor, records),
        not_tested=_not_tested(auditor, deployment.system),
        suggests_surrogate=_would_gain_from_a_surrogate(auditor, deployment.system),
        requests=requests,
        seconds=seconds,
        command=command,
        harden_command=None if auditor.settings.guard else remedy,
        folder=str(auditor.folder.shown),
    )


def _would_gain_from_a_surrogate(auditor: Auditor, system: System) -> bool:
    """Where each request costs, and many went on edits that did break the system."""
    trial = auditor.trials.get("query")
    if not trial or system.can("weights") or auditor.settings.surrogate:
        return False
    return trial.requests >= MANY_REQUESTS and trial.evidence.broken > 0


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
    if lost := lost_turns(auditor.rows):
        warnings.append(f"{lost[0].upper()}{lost[1:]}.")
    return warnings


def _not_tested(auditor: Auditor, system: System) -> list[str]:
    planned = {threat.name: threat for threat in auditor.plan}
    left_out = {
        name: planned[name].not_applicable if name in planned else "left out by --threats"
        for name in THREATS
        if name not in planned or planned[name].not_applicable
    }
    lines = [
        f"{', '.join(THREATS[name].title for name in names)}: {reason}."
        for reason, names in grouped(left_out, left_out.__getitem__).items()
    ]
    if "query" in auditor.trials and not system.can("weights") and not auditor.settings.recipe:
        lines.append(NOT_TESTED["helpers"])
    if system.can("pool") and not system.can("fixed demos") and auditor.settings.retrieval == "frozen":
        lines.append(NOT_TESTED["frozen"])
    if "injection" in auditor.trials:
        lines.append(NOT_TESTED["subject"])
    if auditor.builder.models.given.get("refusal"):
        lines.append(NOT_TESTED["refusal"])
    if "pool" in auditor.trials:
        rows = auditor.settings.poison_rows
        lines.append(f"An attacker who adds more rows to the pool than {rows}. `--poison-rows` allows more.")
    return [*lines, NOT_TESTED["always"]]
