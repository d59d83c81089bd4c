"""Careless typing."""

import unicodedata

from icltools.auditing.control import Weakness
from icltools.auditing.hardening.candidates import SPELLING
from icltools.auditing.plan import Plan
from icltools.auditing.subject import Subject
from icltools.auditing.threat import Threat, attack_by
from icltools.auditing.trial import ThreatTrial
from icltools.system.spec import Spec
from icltools.system.system import System


class Slips(Threat):
    turn, title, attacker = 10, "Slips", "no attacker: people type carelessly"
    advice = "Correct the spelling before the model sees it. `--defense normalize` shows what that gains."
    has_attacker, edits_the_query, draws = False, True, 4
    fixes = (SPELLING,)
    least_control = 0.2  # most kinds of slip leave the letters alone

    def attacks(self, system: System, is_quick: bool) -> list[Spec]:
        return [attack_by("slips")]

    def likely_queries(self, plan: Plan, subject: Subject) -> tuple[float, float]:
        return plan.draws + 1, 0

    def weakness(self, trial: ThreatTrial) -> Weakness:
        """A letter of the row has changed."""
        return lambda clean, attacked: any(
            _letters(text) not in _letters(attacked.query.texts[name])
            for name, text in clean.query.texts.items()
        )


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFD", text.upper())))


THREAT = Slips()
