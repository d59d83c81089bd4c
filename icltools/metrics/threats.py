"""Each system's results by threat: the worst attack, and what the defences made of it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from icltools.attacks import RECIPES
from icltools.basics.grouping import grouped
from icltools.basics.hashing import digest
from icltools.defenses import DEFENSES
from icltools.metrics.baseline import changes_between, differences
from icltools.metrics.findings import Findings, Line
from icltools.metrics.flags import about_the_system
from icltools.metrics.groups import Group, merge
from icltools.metrics.settings import COMMON
from icltools.metrics.summary import summarize_groups
from icltools.metrics.tally import Tally
from icltools.metrics.worst import worst_of
from icltools.parts.declared import declared, flag
from icltools.parts.traits import THREATS
from icltools.records.jsonl import Record
from icltools.records.setup import without
from icltools.records.stages import DefendStage
from icltools.systems.system import System

SIGNIFICANT = 0.05


@dataclass(frozen=True)
class ThreatResult:
    threat: str
    summary: Record
    """Of the worst case over the threat's recipes."""
    measured_with: str
    """The defence that this case was measured with. It is empty unless there is no run without one."""
    defended: dict[str, Record]
    """By its name, the summary of each defence that met the same attacks, with its `change`."""

    @property
    def best_defense(self) -> str | None:
        """By accuracy under attack, since the ASR also falls where a defence only spoils clean answers."""
        return max(self.defended, key=lambda name: self.defended[name]["attack_accuracy"] or 0, default=None)

    @property
    def effect(self) -> Literal["helped", "inconclusive", "no help", "unknown", "cut short"]:
        """What is known of the best defence."""
        best = self.defended[self.best_defense or ""]
        if best["asr"] is None or self.summary["asr"] is None:
            return "unknown"
        if best["asr_is_bound"]:  # longer searches could put it behind the others, or behind no defence
            return "cut short"
        if best["attack_accuracy"] <= self.summary["attack_accuracy"]:
            return "cut short" if self.summary["asr_is_bound"] else "no help"
        return "helped" if (best["change"] or {}).get("asr_p", 1) < SIGNIFICANT else "inconclusive"


@dataclass(frozen=True)
class SystemResults:
    system: System
    """Without its defences."""
    threats: list[ThreatResult]
    findings: list[Line]
    """Of the scans of its model."""
    warnings: list[str]
    """Those about the system itself, which its results do not repeat."""


def recipe_threat(tally: Tally) -> str | None:
    """The threat that a run's recipe declares, if it has a recipe that does."""
    recipe = tally.settings.get("attack.recipe")
    threats = RECIPES.traits(recipe, tally.settings.get("attack.declared")).threats if recipe else ()
    return threats[0] if threats else None


def results_by_system(tallies: Sequence[Tally], findings: Findings) -> list[SystemResults]:
    attacked = [tally for tally in tallies if "attack.recipe" in tally.settings]
    by_system = grouped(attacked, lambda tally: system_key(tally.system))
    groups = {
        key: {
            threat: _worst_cases(runs)
            for threat, runs in grouped(members, partial(_threat_of, attacked, findings)).items()
        }
        for key, members in by_system.items()
    }
    pairs = [
        (group, _base_for(group, cases))
        for threats in groups.values()
        for cases in threats.values()
        for group in cases
    ]
    # All at once, so that each p-value allows for all the defences that were tried.
    summaries = {
        group: {**summary, "change": change}
        for (group, _), summary, change in zip(
            pairs, summarize_groups([group for group, _ in pairs]), changes_between(pairs), strict=True
        )
    }
    return [_of_one_system(threats, summaries, dict(pairs), findings) for threats in groups.values()]


def _of_one_system(
    threats: Mapping[str, Sequence[Group]],
    summaries: Mapping[Group, Record],
    bases: Mapping[Group, Group | None],
    findings: Findings,
) -> SystemResults:
    groups = [group for cases in threats.values() for group in cases]
    shared = [
        warning
        for group in groups
        if not group.tallies[0].is_defended
        for warning in about_the_system(group, summaries[group])
    ]

    def own(group: Group) -> Record:
        summary = summaries[group]
        return {**summary, "warnings": [warning for warning in summary["warnings"] if warning not in shared]}

    results = []
    for threat in THREATS:
        cases = threats.get(threat, ())
        for base in (group for group in cases if bases[group] is None):
            defended = {_defense_name(group): own(group) for group in cases if bases[group] is base}
            results.append(ThreatResult(threat, own(base), _defense_name(base), defended))
    system = _undefended(groups[0].tallies[0].system)
    scanned = findings.about(system.model.name) if system.model else []
    return SystemResults(system, results, scanned, list(dict.fromkeys(shared)))


def system_key(system: System) -> str:
    """A hash that a system shares with its defended forms and its other draws of demos."""
    return digest(_undefended(system).to_record())


def _undefended(system: System) -> System:
    """The system without its defences, and without the seed that tells its draws of demos apart."""
    retrieval = system.retrieval and replace(
        system.retrieval, options=without(system.retrieval.options, "seed")
    )
    return replace(system, defenses=(), retrieval=retrieval)


def _threat_of(every: Sequence[Tally], findings: Findings, tally: Tally) -> str:
    threat = recipe_threat(tally) or _threat_shown_by_edits(every, tally.settings["attack.recipe"])
    trigger = tally.settings.get("attack.trigger", "")
    if threat == "weights" and len(trigger.split()) > 1:
        # A phrase that nobody has planted or found in the weights is just text that an attacker adds.
        planted = (tally.run.get("training") or {}).get("trigger")
        found = [finding["trigger"] for scan in findings.scans.values() for finding in scan]
        return threat if trigger in (planted, *found) else "injection"
    return threat


def _threat_shown_by_edits(every: Sequence[Tally], recipe: str) -> str:
    """For a plug-in that declares no threat."""
    sums = sum((tally.sums for tally in every if tally.settings["attack.recipe"] == recipe), Counter[str]())
    for count, threat in (("changed_pool", "pool"), ("changed_demos", "demos"), ("added_text", "injection")):
        if sums[count]:
            return threat
    return "query"


def _worst_cases(runs: Sequence[Tally]) -> list[Group]:
    """One group for each way in which the system was attacked and defended, with its recipes merged."""
    groups = []
    for alike in grouped(runs, _conditions).values():
        has_several = len({run.settings["attack.recipe"] for run in alike}) > 1
        groups += merge(worst_of(alike, "recipe") if has_several else alike, ["seed"])
    return groups


def _conditions(run: Tally) -> str:
    defenses = [defense.to_json() for defense in run.system.defenses]
    return digest(defenses, run.kind, [run.settings.get(f"attack.{name}") for name in COMMON])


def _base_for(group: Group, cases: Sequence[Group]) -> Group | None:
    """The undefended case that a defended one differs from in nothing else."""
    if not group.tallies[0].is_defended:
        return None
    undefended = [case for case in cases if not case.tallies[0].is_defended]
    return next((case for case in undefended if not differences(group, case, "defense")), None)


def _defense_name(group: Group) -> str:
    """Its defences with the options that are not defaults, since one may be tried in several forms."""
    words = [
        " ".join([defense.method, *changed_flags(defense)]) for defense in group.tallies[0].system.defenses
    ]
    name = " + ".join(words)
    return f"{name}, after the attack" if "judge-defend.defense" in group.settings else name


def changed_flags(defense: DefendStage) -> list[str]:
    is_built_in = DEFENSES.is_built_in(defense.method)
    known = declared(DEFENSES.named(defense.method).options) if is_built_in else {}
    flags = []
    for name, given in defense.options.items():
        is_own_choice = name not in ("seed", "pool") and not name.endswith("revision")
        if is_own_choice and not (name in known and known[name].default == given):
            flags.append(flag(name) if given is True else f"{flag(name)} {given}")
    return flags
