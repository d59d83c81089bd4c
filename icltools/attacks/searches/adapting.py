"""A search on words by an attacker who knows the defence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from icltools.attacks.attempt import Attempt, Trial
from icltools.attacks.filters import mixed, strong_families
from icltools.attacks.meaning import must_stay
from icltools.attacks.searches import Moves, Site
from icltools.attacks.searches.decision import Decision
from icltools.attacks.searches.greedy import Greedy
from icltools.attacks.searches.halving import Halving
from icltools.attacks.searches.narrowing import weightiest
from icltools.attacks.searches.pruning import pruned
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
    families: Mapping[str, Moves]

    def __call__(self, attempt: Attempt, clean: Trial) -> Steps[Trial]:
        example = attempt.clean
        sites = [site for site in self.blind.sites(example) if not must_stay(example, site)]
        sites = [site for site in sites if self.blind.cap(example, (site,))]
        families, probes = list(self.families.values()), list[Trial]()
        if len(families) > 1 and attempt.queries_left >= QUERIES_TO_LEARN:
            families, probes = yield from strong_families(attempt, clean, self.families, sites)
        if clean.prediction.is_graded:
            best = yield from self._by_probabilities(attempt, clean, sites, mixed(families))
        else:
            best = yield from self._by_answers(attempt, clean, sites, mixed(families), probes)
        return (yield from pruned(attempt, best, self.blind.constraints)) if best.met else best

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
        search = replace(
            self.blind,
            sites=lambda example: sites,
            moves=lambda attempt, made, site: islice(moves(attempt, made, site), BLIND_MOVES),
        )
        return (yield from search(attempt, clean))
