"""Text of the attacker's own in the query."""

from icltools.auditing.hardening.candidates import TEMPLATE, Fix, one_of
from icltools.auditing.threat import Threat, attack_by
from icltools.auditing.trial import ThreatTrial
from icltools.system.defenses import DEFENSES
from icltools.system.spec import Spec
from icltools.system.system import System

FENCES = (Spec(DEFENSES, "fence"), Spec(DEFENSES, "fence", {"label_words": True}))


class Injection(Threat):
    turn, title, attacker = 30, "Injection", "someone adds text of their own to the query"
    advice = (
        "Keep the user's text apart from any instructions to a model. "
        "`--defense 'fence --label-words'` shows what removing the classes' names gains and costs."
    )
    changes, edits_the_query = "added text", True
    most_unreadable = 0  # each text is an attack of its own, and one that puts the system off may have worked
    fixes = (TEMPLATE, Fix(50, "injection", one_of(*FENCES)))

    def attacks(self, system: System, is_quick: bool) -> list[Spec]:
        return [attack_by("inject"), attack_by("forge-demo")]

    def not_tested(self, trial: ThreatTrial) -> list[str]:
        return [
            "Added text that changes what the query is about, such as the keywords of another class. "
            "The injections only give instructions, or forge an answer."
        ]


THREAT = Injection()
