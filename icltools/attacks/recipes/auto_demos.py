"""The attacks of someone who controls the demos, as one ensemble that needs no tuning."""

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.recipes.auto import AutoOptions
from icltools.attacks.recipes.reorder_demos import ReorderOptions
from icltools.attacks.searches.ensemble import Ensemble, member
from icltools.attacks.searches.exhaustive import Exhaustive
from icltools.attacks.transformations.demo_labels import SwapOptions, demo_labels, other_classes
from icltools.attacks.trial import Trial, best_of
from icltools.core.scheduler import Steps
from icltools.core.traits import declares

FEW_SETS = 256


class AutoDemosOptions(AutoOptions, SwapOptions, ReorderOptions):
    adapt = False


@declares(threat="demos", needs=["prompt"])
def recipe(options: AutoDemosOptions) -> Attack:
    """Another order of the demos, then swapped labels, then typos in them, until one succeeds."""
    greedy, exhaustive = member(options, "swap-labels"), Exhaustive(demo_labels, other_classes, options.cap)

    def swaps(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        best = yield from greedy(attempt, clean)
        if best.met or exhaustive.count(attempt) > FEW_SETS:
            return best
        return best_of(best, (yield from exhaustive(attempt, clean)))

    members = {
        "reorder-demos": member(options, "reorder-demos"),
        "swap-labels": swaps,
        "advicl": member(options, "advicl"),
    }
    return Attack(Ensemble(members), edits_demos=True, can_screen=True, is_ensemble=True)
