"""Changes to the examples in the prompt."""

from icltools.auditing.hardening.candidates import NO_DEMOS, VOTE
from icltools.auditing.threat import Threat, attack_by
from icltools.system.spec import Spec
from icltools.system.system import System

FEW_ORDERS = 4


class ChangedDemos(Threat):
    turn, title, attacker = 50, "The demos", "someone reorders, relabels or edits the examples in the prompt"
    advice = (
        "Let only trusted people write the demos. "
        "`--defense 'vote --groups 3'` limits what a few bad ones can do."
    )
    changes = "demos"
    fixes = (NO_DEMOS, VOTE)

    def attacks(self, system: System, is_quick: bool) -> list[Spec]:
        if is_quick:
            return [attack_by("reorder-demos", orders=FEW_ORDERS), attack_by("swap-labels")]
        if system.can("weights"):
            return [attack_by("auto-demos", orders=FEW_ORDERS)]
        return [attack_by("reorder-demos"), attack_by("swap-labels")]

    def why_not(self, system: System) -> str | None:
        return super().why_not(system) or (None if system.can("demos") else "the prompt has no demos")


THREAT = ChangedDemos()
