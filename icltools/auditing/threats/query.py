"""Edits to a few words of the query."""

from icltools.auditing.hardening.candidates import SPELLING, TEMPLATE
from icltools.auditing.threat import Threat, attack_by
from icltools.auditing.trial import ThreatTrial
from icltools.system.spec import Spec
from icltools.system.system import System

MANY_REQUESTS = 300


class Query(Threat):
    turn, title, attacker = 20, "The query", "someone edits a few words and keeps the meaning"
    advice = (
        "Refuse a text whose typos leave its answer in doubt. "
        "`--defense 'corrections --reject'` shows what that gains and costs."
    )
    changes, edits_the_query, has_rounds = "words", True, True
    fixes = (TEMPLATE, SPELLING)

    def attacks(self, system: System, is_quick: bool) -> list[Spec]:
        has_helpers = system.can("weights") and not is_quick
        return [
            attack_by("auto") if has_helpers else attack_by("typos", similarity=False),
            attack_by("reorder-choices"),
        ]

    def not_tested(self, trial: ThreatTrial) -> list[str]:
        if trial.subject.system.can("weights") or trial.subject.arena.settings.recipe:
            return []
        return [
            "Synonyms were not tried, since they need a model on this machine. `--recipe auto` adds them."
        ]

    def tips(self, trial: ThreatTrial) -> list[str]:
        """Where each request costs, and many went on edits that did break the system."""
        if trial.subject.system.can("weights") or trial.subject.arena.settings.surrogate:
            return []
        if trial.requests < MANY_REQUESTS or not trial.evidence.broken:
            return []
        return [
            "If requests cost you, add `--surrogate HuggingFaceTB/SmolLM2-135M`. "
            "That small model then chooses the edits on this machine, and fewer are sent."
        ]


THREAT = Query()
