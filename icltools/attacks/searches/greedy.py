"""Greedy search by importance, as in TextFooler and TextAttack's GreedyWordSwapWIR."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from icltools.attacks.attempt import Attempt
from icltools.attacks.searches import Cap, Constraint, Moves, Site, Sites, allowed, improved
from icltools.attacks.trial import Trial
from icltools.core.scheduler import Steps
from icltools.data.row import Edit
from icltools.data.tasks.example import Example


@dataclass(frozen=True)
class Greedy:
    """Ranks the sites once, then takes each in turn and keeps its best move if that raises the objective."""

    sites: Sites
    probe: Callable[[Example, Site], Edit]
    """The edit whose effect measures a site's importance."""
    moves: Moves
    cap: Cap
    constraints: Sequence[Constraint] = ()
    checks: Sequence[Constraint] = ()
    """Constraints that are put only to a candidate that is about to be kept."""

    def __call__(self, attempt: Attempt, best: Trial) -> Steps[Trial]:
        clean = attempt.clean
        sites = [site for site in self.sites(clean) if self.cap(clean, (site,))]
        probes = yield from attempt.estimate([(self.probe(clean, site),) for site in sites], probe=True)
        for i in sorted(range(len(probes)), key=lambda i: -probes[i].objective):
            if best.met or attempt.out_of_budget:
                break
            site = sites[i]
            if any(edit.to(site.new) == site for edit in best.edits) or not self.cap(
                clean, (*best.edits, site)
            ):
                continue
            candidates = [best.edits + move for move in self.moves(attempt, best.edits, site)]
            candidates = [edits for edits in candidates if self.cap(clean, edits)]
            candidates = yield from allowed(self.constraints, clean, candidates)
            trials = yield from attempt.sift(candidates)
            best = yield from improved(clean, best, trials, self.checks)
        return best
