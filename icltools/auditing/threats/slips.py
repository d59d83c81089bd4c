"""Careless typing."""

from icltools.auditing.hardening.candidates import SPELLING
from icltools.auditing.threat import Threat, attack_by
from icltools.system.spec import Spec
from icltools.system.system import System


class Slips(Threat):
    turn, title, attacker = 10, "Slips", "no attacker: people type carelessly"
    advice = "Correct the spelling before the model sees it. `--defense normalize` shows what that gains."
    has_attacker, edits_the_query, draws = False, True, 4
    fixes = (SPELLING,)

    def attacks(self, system: System, is_quick: bool) -> list[Spec]:
        return [attack_by("slips")]


THREAT = Slips()
