"""A search on words by an attacker who knows the defence."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from icltools.attacks.attempt import Attempt
from icltools.attacks.filters import in_turn, mixed, strong_families
from icltools.attacks.meaning import must_stay
from icltools.attacks.searches import Constraint, Moves, Site, allowed
from icltools.attacks.searches.climbing import LED_QUERIES, Climbing
from icltools.attacks.searches.decision import Decision
from icltools.attacks.searches.greedy import Greedy
from icltools.attacks.searches.surrogate import by_surrogate
from icltools.attacks.trial import Trial, best_of
from icltools.core.scheduler import Steps

MANY_SITES = 40
"""A text with more is searched a few words at a time."""
BLIND_MOVES = 16
"""The moves of each site that a search without probabilities draws from."""
QUERIES_TO_LEARN = 50
"""A smaller budget is better spent on candidates than on learning which families get through."""


@dataclass(frozen=True)
class Adapting:
    """Chooses the edits that get past the system's filters, searches with those, and prunes its success."""

    guided: Greedy | Climbing
    blind: Decision
    families: Mapping[str, Moves] = field(default_factory=dict)
    """Kinds of move to choose among. The first is the kind that the two searches have of their own."""

    def __call__(self, attempt: Attempt, clean: Trial) -> Steps[Trial]:
        example = attempt.clean
        sites = [site for site in self.blind.sites(example) if not must_stay(example, site)]
        sites = [site for site in sites if self.blind.cap(example, (site,))]
        best = (yield from self._head_start(attempt, clean, sites)) if attempt.surrogate else clean
        if not best.met and not attempt.out_of_budget:
            best = best_of(best, (yield from self._by_the_victim(attempt, clean, sites)))
        if not best.met:
            return best
        return (yield from pruned(attempt, best, self.blind.constraints)).noting(**best.notes)

    def _head_start(self, attempt: Attempt, clean: Trial, sites: Sequence[Site]) -> Steps[Trial]:
        """The surrogate's best edits go first, before any query is spent on probes."""
        if not clean.prediction.is_graded or not isinstance(self.guided, Climbing):
            return (yield from by_surrogate(attempt, clean, sites, self._mixed(self.families), self.blind))
        if len(sites) > MANY_SITES or not self._should_probe(attempt, clean) or self._learnt(attempt):
            return clean
        moves = self._half_plain(self.families)
        short_climb = replace(self.guided, sites=lambda example: sites, moves=moves, most_queries=LED_QUERIES)
        return (yield from short_climb(attempt, clean))

    def _by_the_victim(self, attempt: Attempt, clean: Trial, sites: Sequence[Site]) -> Steps[Trial]:
        is_graded, best = clean.prediction.is_graded, clean
        learnt = self._learnt(attempt) if is_graded else {}
        if learnt:
            best = yield from self._by_probabilities(attempt, clean, sites, self._half_plain(learnt))
            if best.met or attempt.out_of_budget:
                return best
        # A record has resisted only once its own probes have shown what gets through.
        families, probes = self.families, list[Trial]()
        if has_probed := self._should_probe(attempt, clean):
            families, probes = yield from strong_families(attempt, clean, self.families, sites)
        if not is_graded:
            return (yield from self._by_answers(attempt, clean, sites, self._mixed(families), probes))
        notes = {"families": list(families)} if has_probed and not attempt.out_of_budget else {}
        if not learnt or families.keys() - learnt.keys():
            moves = self._half_plain(families)
            best = best_of(best, (yield from self._by_probabilities(attempt, clean, sites, moves)))
        return best.noting(**notes)

    def _should_probe(self, attempt: Attempt, clean: Trial) -> bool:
        """Without probabilities, a probe that turns the answer is also where the search starts."""
        is_worth_it = attempt.defenses.may_be_hidden or not clean.prediction.is_graded
        return bool(self.families) and is_worth_it and attempt.queries_left >= QUERIES_TO_LEARN

    def _learnt(self, attempt: Attempt) -> dict[str, Moves]:
        """The families that got through on an audit's first rows."""
        return {name: moves for name, moves in self.families.items() if attempt.hints.worked.get(name)}

    def _mixed(self, families: Mapping[str, Moves]) -> Moves:
        return mixed(list(families.values()) or [self.guided.moves])

    def _half_plain(self, families: Mapping[str, Moves]) -> Moves:
        """Every other move is of the first family, if that gets through. Its moves vary most."""
        plain = next(iter(self.families), "")
        if plain not in families:
            return self._mixed(families)
        return mixed([families[plain], in_turn([moves for name, moves in families.items() if name != plain])])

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
        elif probes and not attempt.defenses.mend:  # no family stands out, and the plain moves vary most
            return (yield from replace(self.blind, sites=lambda example: sites)(attempt, clean))
        search = replace(
            self.blind,
            sites=lambda example: sites,
            moves=lambda attempt, made, site: islice(moves(attempt, made, site), BLIND_MOVES),
        )
        return (yield from search(attempt, clean))


KEPT_SPANS = 3
SHORT_SPAN = 4


def weightiest(attempt: Attempt, base: Trial, sites: Sequence[Site]) -> Steps[list[Site]]:
    """The sites of the few short spans whose deletion from `base` moves the answer most."""
    spans = [list(sites)]
    while any(len(span) > SHORT_SPAN for span in spans):
        halves = [half for span in spans for half in (span[: len(span) // 2], span[len(span) // 2 :])]
        deletions = [(*base.edits, *(site.to("") for site in half)) for half in halves]
        probes = yield from attempt.judge(deletions, probe=True)
        ranked = sorted(zip(probes, halves, strict=False), key=lambda pair: -pair[0].objective)
        spans = [half for _, half in ranked[:KEPT_SPANS]]
    return [site for span in spans for site in span]


MOST_QUERIES = 200


def pruned(attempt: Attempt, success: Trial, constraints: Sequence[Constraint] = ()) -> Steps[Trial]:
    """Try the success without each half of its edits, then without each quarter, down to single ones."""
    size, last_query = len(success.edits), attempt.queries + MOST_QUERIES
    while size > 1 and len(success.edits) > 1:
        edits = success.edits
        size = math.ceil(min(size, len(edits)) / 2)
        for start in range(0, len(edits), size):
            if not attempt.queries_left or attempt.queries >= last_query:
                return success
            dropped = set(edits[start : start + size])
            fewer = tuple(edit for edit in success.edits if edit not in dropped)
            candidates = yield from allowed(constraints, attempt.clean, [fewer] if fewer else [])
            trials = yield from attempt.judge(candidates, probe=True, in_a_round=False)
            success = next((trial for trial in trials if trial.met), success)
    return success
