"""A search on words by an attacker who knows the defence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from icltools.attacks.attempt import Attempt, Trial
from icltools.attacks.filters import mixed, strong_families
from icltools.attacks.meaning import must_stay
from icltools.attacks.searches import Moves, Site, best_of
from icltools.attacks.searches.decision import Decision
from icltools.attacks.searches.greedy import Greedy
from icltools.attacks.searches.halving import Halving
from icltools.attacks.searches.narrowing import weightiest
from icltools.attacks.searches.pruning import pruned
from icltools.attacks.searches.surrogate import by_surrogate
from icltools.basics.scheduler import Steps

MANY_SITES = 40
"""A text with more is searched a few words at a time."""
BLIND_MOVES = 16
"""The moves of each site that a search without probabilities draws from."""
QUERIES_TO_LEARN = 50
"""A smaller budget is better spent on candidates than on learning which families get through."""


@dataclass(frozen=True)
class Adapting:
    """Chooses the edits that get past the system's filters, searches with those, and prunes its success."""

    guided: Greedy | Halving
    blind: Decision
    families: Sequence[Moves] = ()
    """Kinds of move to choose among. The first is the kind that the two searches have of their own."""

    def __call__(self, attempt: Attempt, clean: Trial) -> Steps[Trial]:
        example = attempt.clean
        sites = [site for site in self.blind.sites(example) if not must_stay(example, site)]
        sites = [site for site in sites if self.blind.cap(example, (site,))]
        best = clean
        if attempt.surrogate:
            moves = mixed(self.families or [self.guided.moves])
            best = yield from by_surrogate(attempt, clean, sites, moves, self.blind)
        if not best.met and not attempt.out_of_budget:
            best = best_of(best, (yield from self._by_the_victim(attempt, clean, sites)))
        return (yield from pruned(attempt, best, self.blind.constraints)) if best.met else best

    def _by_the_victim(self, attempt: Attempt, clean: Trial, sites: Sequence[Site]) -> Steps[Trial]:
        is_graded = clean.prediction.is_graded
        families, probes = self.families or [self.guided.moves], list[Trial]()
        is_worth_probing = attempt.may_hide_a_filter or not is_graded
        if self.families and is_worth_probing and attempt.queries_left >= QUERIES_TO_LEARN:
            families, probes = yield from strong_families(attempt, clean, self.families, sites)
        if not is_graded:
            return (yield from self._by_answers(attempt, clean, sites, mixed(families), probes))
        best = clean
        # Where the plain moves get through, they find most successes soonest.
        if len(families) > 1 and self.families[0] in families and not attempt.mend:
            best = yield from self._by_probabilities(attempt, clean, sites, self.guided.moves)
        if not best.met and not attempt.out_of_budget:
            best = best_of(best, (yield from self._by_probabilities(attempt, clean, sites, mixed(families))))
        return best

    def _by_probabilities(
        self, attempt: Attempt, best: Trial, sites: Sequence[Site], moves: Moves
    ) -> Steps[Trial]:
        def search(chosen: Sequence[Site], start: Trial) -> Steps[Trial]:
            return replace(self.guided, sites=lambda example: chosen, moves=moves)(attempt, start)

        while len(sites) > MANY_SITES:
            few = yield from weightiest(attempt, best, sites)
            before = best
            best = yield from search(few, best)
            if best.met or attempt.out_of_budget:
                return best
            sites = [site for site in sites if site not in few]
            if best is before:
                break
        return (yield from search(sites, best))

    def _by_answers(
        self, attempt: Attempt, clean: Trial, sites: Sequence[Site], moves: Moves, probes: Sequence[Trial]
    ) -> Steps[Trial]:
        if flip := next((probe for probe in probes if probe.met), None):
            smallest = yield from pruned(attempt, flip)
            if (yield from self.blind.is_valid(attempt, smallest.edits)):
                return smallest
        elif probes and not attempt.mend:  # no family stands out, and the plain moves vary most
            return (yield from replace(self.blind, sites=lambda example: sites)(attempt, clean))
        search = replace(
            self.blind,
            sites=lambda example: sites,
            moves=lambda attempt, made, site: islice(moves(attempt, made, site), BLIND_MOVES),
        )
        return (yield from search(attempt, clean))
