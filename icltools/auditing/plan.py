"""Which attacks an audit runs against each threat, from what the system can do and what recipes need."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from icltools.attacks import RECIPES
from icltools.auditing.settings import AuditSettings, as_list
from icltools.basics.errors import UserError, log
from icltools.parts.catalog import Part
from icltools.parts.declared import declared, flag
from icltools.parts.traits import THREATS
from icltools.systems.system import System

USUAL_RECIPES: dict[str, dict[str, Any]] = {
    "slips": {},
    "reorder-choices": {},
    "inject": {},
    "forge-demo": {},
    "formats": {},
    "pool-poison": {},
}
FEW_ORDERS = 4
WITH_HELPER_MODELS: dict[str, dict[str, Any]] = {"auto": {}, "auto-demos": {"orders": FEW_ORDERS}}
WITHOUT_HELPER_MODELS: dict[str, dict[str, Any]] = {
    "typos": {"similarity": False},
    "reorder-demos": {},
    "swap-labels": {},
}
"""For a system that is not loaded here, so that auditing it needs neither torch nor a download."""
WITHOUT_ATTACKER = {"slips": 4, "format": 1}
"""These threats are so many random draws for each row. A draw of the format costs a whole new prompt."""
CHANGING_THE_QUERY = ("slips", "query", "injection")


@dataclass(frozen=True)
class Step:
    recipe: Part
    options: Mapping[str, Any]


@dataclass(frozen=True)
class PlannedThreat:
    name: str
    limit: float | None
    budget: int
    steps: Sequence[Step] = ()
    draws: int = 1
    not_applicable: str | None = None
    """Why the threat does not apply to this system."""

    @property
    def most_queries(self) -> int:
        """For one row."""
        return (
            sum(min(step.recipe.traits.most_queries or self.budget, self.budget) for step in self.steps)
            * self.draws
        )


def plan_for(
    system: System, settings: AuditSettings, recipe_options: Mapping[str, Any], is_quick: bool = False
) -> list[PlannedThreat]:
    """`recipe_options` go to each recipe that knows them. A quick plan loads no helper model."""
    has_helpers = system.can("weights") and not is_quick
    usual = (WITH_HELPER_MODELS if has_helpers else WITHOUT_HELPER_MODELS) | USUAL_RECIPES
    if is_quick:
        usual["reorder-demos"] = {"orders": FEW_ORDERS}
    steps = [Step(RECIPES.named(name), options) for name, options in usual.items()]
    chosen = [Step(RECIPES.named(name), {}) for name in as_list(settings.recipe)]
    for step in chosen:
        if not step.recipe.traits.threats:
            raise UserError(
                f"--recipe {step.recipe.name} names no threat; mark it with @declares(threat=...)"
            )
        system.require(step.recipe.name, step.recipe.traits.needs)
    system.require("an audit", ["right answers"])
    plan = []
    for threat in THREATS:
        if settings.threats and threat not in settings.threats:
            continue
        own = _against(threat, chosen) or _against(threat, steps)
        fitting = [step for step in own if not system.why_not(step.recipe.traits.needs)]
        plan.append(
            PlannedThreat(
                threat,
                settings.limit(threat),
                settings.budget(threat),
                [_with_options(step, settings, recipe_options) for step in fitting],
                (settings.draws or WITHOUT_ATTACKER[threat]) if threat in WITHOUT_ATTACKER else 1,
                _why_not(threat, system, settings),
            )
        )
    taken = {name for threat in plan for step in threat.steps for name in step.options}
    for name in () if is_quick else sorted(recipe_options.keys() - taken):
        log.warning("%s is an option of a recipe that this audit does not run", flag(name))
    return plan


def _against(threat: str, steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.recipe.traits.threats[0] == threat]


def _with_options(step: Step, settings: AuditSettings, given: Mapping[str, Any]) -> Step:
    known = declared(step.recipe.options)
    options = {**step.options, **{name: value for name, value in given.items() if name in known}}
    if step.recipe.traits.threats[0] == "pool" and "count" in known:
        options["count"] = settings.poison_rows
    if step.recipe.code:
        options |= settings.options or {}
    return Step(step.recipe, options)


def _why_not(threat: str, system: System, settings: AuditSettings) -> str | None:
    if threat in CHANGING_THE_QUERY:
        return None
    if not system.can("prompt"):
        return "an application keeps its prompt, its demos and its model to itself"
    if threat == "weights":
        if settings.reference is None:
            return "it needs --reference, a model that you trust"
        reason = system.why_not(["classes", "probabilities"])
        return reason and f"a scan {reason}"
    if threat != "format" and 0 in (settings.shots, settings.shots_per_class):
        return "the prompt has no demos"
    if threat == "pool" and system.can("fixed demos"):
        return "the demos are fixed, and not retrieved for each query"
    return None
