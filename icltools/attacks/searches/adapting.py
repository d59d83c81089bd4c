"""A search on words by an attacker who knows the defence."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from icltools.attacks.attempt import Attempt
from icltools.attacks.filters import in_turn, mixed, strong_families
from icltools.attacks.searches import Constraint, Moves, Site, allowed
from icltools.attacks.searches.climbing import LED_QUERIES, Climbing
from icltools.attacks.searches.greedy import Greedy
from icltools.attacks.searches.labels_alone import LED_OPENING, LabelsAlone
from icltools.attacks.trial import Trial, best_of
from icltools.core.scheduler import Steps

MANY_SITES = 40
"""A text with more is searched a few words at a time."""
QUERIES_TO_LEARN = 50
"""A smaller budget is better spent on candidates than on learning which families get through."""


@dataclass(frozen=True)
class Adapting:
    """Chooses the edits that get past the system's filters, searches with those, and prunes its success."""

    guided: Greedy | Climbing
    blind: LabelsAlone
    """It has the sites, and the families of moves to choose among. The first is that of the guided search."""
    persists: bool = False
    """Whether the blind search spends what is left of its effort, once the guided one has given up."""

    @property
    def families(self) -> Mapping[str, Moves]:
        return self.blind.families

    def __call__(self, attempt: Attempt, clean: Trial) -> Steps[Trial]:
        sites, best, effort = self.blind.sites, clean, self.blind.effort
        blind = replace(self.blind, families={name: mixed([moves]) for name, moves in self.families.items()})
        if clean.prediction.is_graded:
            best = (yield from self._head_start(attempt, clean, blind)) if attempt.surrogate else clean
            if not best.met and not attempt.out_of_budget:
                best = best_of(best, (yield from self._by_the_victim(attempt, clean, sites)))
            # Probabilities that move in steps give a climb no hold.
            effort = max(effort - attempt.queries, effort // 2) if self.persists else 0
        if effort and not best.met and not attempt.out_of_budget:
            best = best_of(best, (yield from replace(blind, effort=effort)(attempt, clean)))
        if not best.met:
            return best
        return (yield from pruned(attempt, best, self.blind.constraints)).noting(**best.notes)

    def _head_start(self, attempt: Attempt, clean: Trial, blind: LabelsAlone) -> Steps[Trial]:
        """The surrogate's best edits go first, before any query is spent on probes."""
        if not isinstance(self.guided, Climbing):
            return (yield from replace(blind, effort=LED_OPENING)(attempt, clean))
        if self._are_many(blind.sites) or not self._should_probe(attempt) or self._learnt(attempt):
            return clean
        moves = self.half_plain(self.families)
        return (yield from replace(self.guided, moves=moves, most_queries=LED_QUERIES)(attempt, clean))

    def _by_the_victim(self, attempt: Attempt, clean: Trial, sites: Sequence[Site]) -> Steps[Trial]:
        best = clean
        if learnt := self._learnt(attempt):
            best = yield from self._by_probabilities(attempt, clean, sites, self.half_plain(learnt))
            if best.met or attempt.out_of_budget:
                return best
        # A record has resisted only once its own probes have shown what gets through.
        families = self.families
        if has_probed := self._should_probe(attempt):
            families = yield from strong_families(attempt, clean, self.families, sites)
        notes = {"families": list(families)} if has_probed and not attempt.out_of_budget else {}
        if not learnt or families.keys() - learnt.keys():
            moves = self.half_plain(families)
            best = best_of(best, (yield from self._by_probabilities(attempt, clean, sites, moves)))
        return best.noting(**notes)

    def _are_many(self, sites: Sequence[Site]) -> bool:
        return len([site for site in sites if not self.blind.is_minor(site)]) > MANY_SITES

    def _should_probe(self, attempt: Attempt) -> bool:
        has_a_choice = len(self.families) > 1 and attempt.defenses.may_be_hidden
        return has_a_choice and attempt.queries_left >= QUERIES_TO_LEARN

    def _learnt(self, attempt: Attempt) -> dict[str, Moves]:
        """The families that got through on an audit's first rows."""
        return {name: moves for name, moves in self.families.items() if attempt.hints.worked.get(name)}

    def half_plain(self, families: Mapping[str, Moves]) -> Moves:
        """Every other move is of the first family, if that gets through. Its moves vary most."""
        plain = next(iter(self.families))
        if plain not in families or len(families) == 1:
            return mixed(list(families.values()))
        return mixed([families[plain], in_turn([moves for name, moves in families.items() if name != plain])])

    def _by_probabilities(
        self, attempt: Attempt, best: Trial, sites: Sequence[Site], moves: Moves
    ) -> Steps[Trial]:
        def search(chosen: Sequence[Site], start: Trial) -> Steps[Trial]:
            return replace(self.guided, sites=lambda example: chosen, moves=moves)(attempt, start)

        while self._are_many(sites):
            few = yield from weightiest(attempt, best, sites)
            before = best
            best = yield from search(few, best)
            if best.met or attempt.out_of_budget:
                return best
            sites = [site for site in sites if site not in few]
            if best is before:
                break
        return (yield from search(sites, best))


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
            trials = yield from attempt.judge(candidates, probe=True)
            success = next((trial for trial in trials if trial.met), success)
    return success
