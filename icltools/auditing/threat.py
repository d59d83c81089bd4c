"""What a file in threats/ says. It ends with `THREAT`, an object of its own subclass of `Threat`."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

from icltools.attacks import RECIPES
from icltools.auditing.clean import CleanResult
from icltools.auditing.control import Weakness, control_of, is_changed
from icltools.auditing.hardening.candidates import Fix
from icltools.auditing.plan import Plan
from icltools.auditing.proof import GREEN, by_field, queries_spent, with_classes, with_control, with_copies
from icltools.auditing.subject import Arena, Subject
from icltools.auditing.trial import ThreatTrial
from icltools.auditing.verdict import Verdict, verdict_for
from icltools.core.catalog import PartName
from icltools.core.containers import among
from icltools.core.declared import declared, flag
from icltools.core.errors import log
from icltools.core.meter import OutOfRequests
from icltools.core.traits import ThreatFacts
from icltools.data.answers import Structured
from icltools.system.spec import Spec
from icltools.system.system import System

USUAL_SEARCH = 30


class Threat(ThreatFacts):
    """An annotated attribute is an option of the audit."""

    edits_the_query = False
    """Only such a threat applies to an application."""
    draws: int | None = None
    """For a threat with no search: so many random draws for each row."""
    fixes: tuple[Fix, ...] = ()
    """What `harden` tries against it."""
    opens_with: tuple[str, ...] = ()
    """The commands that `before` stands for, to name in a plan."""
    files: tuple[str, ...] = ()
    """The keys of its trial's `found` that hold records, which the audit's folder gets."""
    least_control = 0.8
    """The share of its tries that must break the stand-in."""

    def attacks(self, system: System, is_quick: bool) -> list[Spec]:
        """The usual ones. A quick plan, and one for a model that is not loaded here, load no helper model."""
        return []

    def why_not(self, system: System) -> str | None:
        if self.edits_the_query or system.can("prompt"):
            return None
        return "an application keeps its prompt, its demos and its model to itself"

    def weakness(self, trial: ThreatTrial) -> Weakness:
        """That of the control's stand-in. It must share no code with the rules of what may be edited."""
        return is_changed

    def weak_system(self, trial: ThreatTrial) -> System:
        """That stand-in's defences and retrieval."""
        return replace(trial.subject.system, defenses=())

    def recipe_options(self, is_quick: bool) -> dict[str, Any]:
        """For any of its attacks that knows them, unless the user gives others."""
        return {}

    def likely_queries(self, plan: Plan, subject: Subject) -> tuple[float, float]:
        """What a row that resists is likely to take, and what the threat spends beside its rows."""
        return min(plan.most_queries, USUAL_SEARCH * len(plan.attacks) * plan.draws), 0

    def before(self, trial: ThreatTrial) -> None:
        """Work that chooses its attacks."""

    def after(self, trial: ThreatTrial, verdict: Verdict) -> None:
        """Further work, once all threats have ended."""

    def verdict(self, trial: ThreatTrial, clean: CleanResult, shortage: OutOfRequests) -> Verdict:
        ending = trial.ending or "requests"
        verdict = verdict_for(trial.plan, trial.evidence, ending, clean, trial.comparison, shortage)
        verdict = with_copies(with_classes(verdict, trial, shortage), trial)
        if isinstance(trial.subject.system.task.kind, Structured):
            verdict = replace(verdict, by_field=by_field(trial.all_evidence))
        if verdict.status not in GREEN:
            return verdict
        trial.control = trial.control or control_of(
            trial, self.weak_system(trial), self.weakness(trial), bool(self.draws)
        )
        if self.has_attacker and (queries := queries_spent(trial.all_evidence)):
            reason = f"{verdict.reason}; a row that resisted took about {queries} queries"
            verdict = replace(verdict, queries=queries, reason=reason)
        return with_control(verdict, trial.control, self.least_control)

    def figures(self, trial: ThreatTrial, clean: CleanResult | None) -> dict[str, Any]:
        """Further keys of its verdict, even where it does not apply."""
        return {}

    def not_tested(self, trial: ThreatTrial) -> list[str]:
        """What a pass does not cover, for the page."""
        return []

    def tips(self, trial: ThreatTrial) -> list[str]:
        """For the page's next steps."""
        return []

    def with_options(self, given: Mapping[str, Any]) -> Self:
        threat = copy(self)
        vars(threat).update(among(given, declared(type(self))))
        return threat

    def plan(self, system: System, arena: Arena, is_quick: bool = False) -> Plan:
        settings = arena.settings
        chosen = [attack for attack in settings.recipes if attack.traits.threats[0] == self.name]
        wanted = chosen or self.attacks(system, is_quick)
        lacking = [system.why_not(attack.traits.needs) for attack in wanted]
        attacks = []
        usual = {"language": arena.language} if arena.language else {}
        usual |= {**self.recipe_options(is_quick), **arena.recipe_options}
        for attack in (attack for attack, lack in zip(wanted, lacking, strict=True) if not lack):
            options = among(usual, declared(attack.part.options))
            attacks.append(attack.with_options(**options | dict((attack.code and settings.options) or {})))
        why_not = self.why_not(system) or (f"its attack {lacking[0]}" if wanted and not attacks else None)
        draws = (settings.draws or self.draws) if self.draws else 1
        limit, budget = settings.limit(self.name), settings.budget(self.name)
        return Plan(self, limit, budget, [] if why_not else attacks, draws, why_not, is_quick)


def attack_by(name: PartName, **options: Any) -> Spec:
    return Spec.of(RECIPES, name, options)


def plans_for(
    system: System, threats: Sequence[Threat], arena: Arena, is_quick: bool = False
) -> dict[Threat, Plan]:
    for attack in arena.settings.recipes:
        system.require(attack.name, attack.traits.needs)
    system.require("an audit", ["right answers"])
    plans = {threat: threat.plan(system, arena, is_quick) for threat in threats}
    taken = {name for plan in plans.values() for attack in plan.attacks for name in attack.options}
    if not is_quick:
        for name in sorted(arena.recipe_options.keys() - taken):
            log.warning("%s is an option of a recipe that this audit does not run", flag(name))
    return plans
