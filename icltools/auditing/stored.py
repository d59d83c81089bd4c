"""The verdicts on stored results, for `report --audit`. They are those of an audit that has no limit."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from icltools.auditing.clean import CleanResult
from icltools.auditing.evidence import Evidence, draws_of
from icltools.auditing.plan import Plan
from icltools.auditing.verdict import Verdict, verdict_for
from icltools.core.containers import grouped
from icltools.core.errors import UserError
from icltools.core.hashing import digest
from icltools.core.meter import OutOfRequests
from icltools.core.traits import THREATS, ThreatFacts
from icltools.data.records import last_stage, run_of
from icltools.models import model_settings
from icltools.results.outcome import Form, Outcome
from icltools.results.settings import (
    COMMON,
    Settings,
    as_text,
    differing,
    setting,
    settings_of,
    stage_of,
    unstaged,
)
from icltools.system.system import System


@dataclass(frozen=True)
class Finding:
    threat: ThreatFacts
    verdict: Verdict
    recipes: list[str]
    example: Form | None
    """A record that an attack broke."""


@dataclass(frozen=True)
class AuditedSystem:
    title: str
    findings: list[Finding]


def keep_attacked(records: Iterable[Form], kept: list[Outcome]) -> Iterator[Form]:
    """Pass the records on, and add the outcomes of the attacked ones to `kept`."""
    for record in records:
        yield record  # the reader checks it
        if last_stage(record, "attack") and (outcome := Outcome.of(record)).task.kind.metric == "accuracy":
            kept.append(outcome)


def audited_systems(outcomes: Sequence[Outcome]) -> list[AuditedSystem]:
    """A system behind a defence is a system of its own."""
    systems = list(grouped(outcomes, lambda outcome: digest(_settings(outcome))).values())
    apart = differing(_settings(own[0]) for own in systems)
    return [AuditedSystem(_title(own[0], apart), _findings(own)) for own in systems]


def _findings(outcomes: Sequence[Outcome]) -> list[Finding]:
    by_recipe = grouped(outcomes, lambda outcome: outcome.stage["recipe"])
    threats = {recipe: own[0].threat or _shown_by_edits(own) for recipe, own in by_recipe.items()}
    findings = []
    for name, threat in THREATS.items():
        if not (recipes := [recipe for recipe in by_recipe if threats[recipe] is threat]):
            continue
        evidence = Evidence.of(outcome for recipe in recipes for outcome in by_recipe[recipe])
        draws = len(draws_of(evidence.outcomes))
        try:
            clean = CleanResult([row.outcomes[0] for row in evidence.rows])
        except UserError as error:
            findings.append(Finding(threat, Verdict(name, "inconclusive", str(error)), recipes, None))
            continue
        verdict = verdict_for(
            Plan(threat, None, 0, draws=draws), evidence, "rows", clean, None, OutOfRequests()
        )
        example = evidence.successes[0][0].record if evidence.successes else None
        findings.append(Finding(threat, replace(verdict, clean_accuracy=clean.accuracy), recipes, example))
    return findings


def _shown_by_edits(outcomes: Sequence[Outcome]) -> ThreatFacts:
    """For a plug-in that declares no threat."""
    changed = {outcome.changed for outcome in outcomes}
    what = next((what for what in ("pool", "demos", "added text") if what in changed), "words")
    return next(threat for threat in THREATS.values() if threat.changes == what)


def _settings(outcome: Outcome) -> Settings:
    """Those of the system and of the attacker's means, and none of one recipe's."""
    shared = (*COMMON, *model_settings(), "retrieval")
    return {
        key: value
        for key, value in settings_of(outcome.record).items()
        if (stage_of(key) != "attack" or unstaged(key) in shared) and key != "defend.seed"
    }


def _title(outcome: Outcome, apart: Sequence[str]) -> str:
    """Its model, its task and its defences, and whatever else tells it from the other systems."""
    settings, run = _settings(outcome), run_of(outcome.record)
    model = setting(settings, "model")
    words = [run.get("called", {}).get(model, run.get("model", model)), settings["task"]]
    for defense in System.of(outcome.record).defenses:
        words.append(f"behind {defense}")
    if "judge.model" in settings:
        words.append("judged after the attack")
    others = [key for key in apart if key in settings and "defend" not in stage_of(key)]
    words += [f"{key} {as_text(settings[key])}" for key in others if unstaged(key) not in ("model", "task")]
    return ", ".join(map(str, words))
