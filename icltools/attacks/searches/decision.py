"""A search that needs only the victim's answer, after Maheshwary et al. 2021."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from icltools.attacks.attempt import Attempt
from icltools.attacks.searches import Cap, Constraint, Moves, Site, Sites, allowed, place_of
from icltools.attacks.trial import Edits, Trial
from icltools.core.scheduler import Steps

BATCH = 8
PATIENCE = 96
"""Queries without a first flip, or twice as many without one edit fewer, after which it gives up."""
MAX_QUERIES = 1000
MANY_SITES, FEW_MOVES = 500, 8
"""In a text with more sites, each different word gets only a few moves, wherever it stands."""


@dataclass(frozen=True)
class Decision:
    """Edits every site until the answer flips, then takes back the edits that it can do without.

    When none can go, it drops one and draws others anew, to find a flip that is one edit smaller. Only an end
    within the cap that passes the constraints is a success.
    """

    sites: Sites
    moves: Moves
    cap: Cap
    constraints: Sequence[Constraint] = ()
    minds_refusals: bool = False
    """Whether it edits fewer sites at once when most of its tries are refused."""

    def __call__(self, attempt: Attempt, clean: Trial) -> Steps[Trial]:
        example, rng, tried = attempt.clean, attempt.rng("decision"), set[frozenset[object]]()
        sites = [site for site in self.sites(example) if self.cap(example, (site,))]
        moves = {place_of(site): edits for site, edits in self._moves_by_site(attempt, sites).items()}

        def smaller(edits: Edits) -> Edits:
            kept = rng.sample(edits, max(len(edits) - 1, 1))
            drawn = kept[: rng.randint(1, 2)]
            taken = set(map(place_of, kept))
            if rng.random() < 0.25 and (free := [place for place in moves if place not in taken]):
                return (*kept[1:], rng.choice(moves[rng.choice(free)]))
            return tuple(rng.choice(moves[place_of(edit)]) if edit in drawn else edit for edit in kept)

        def widest() -> Edits:
            choices = list(moves.values())
            return tuple(map(rng.choice, choices if breadth == len(moves) else rng.sample(choices, breadth)))

        breadth = len(moves)
        if moves:  # one within the cap comes first, for the record to keep if all are refused
            for trial in (yield from attempt.judge([first := (next(iter(moves.values()))[0],)])):
                if trial.met and (yield from self.is_valid(attempt, first)):
                    return trial
        current: Edits = ()
        waiting: list[Edits] = []
        idle, last = 0, attempt.queries + MAX_QUERIES - BATCH
        while moves and idle < (2 * PATIENCE if current else PATIENCE) and not attempt.out_of_budget:
            if attempt.budget is None and attempt.queries >= last:
                return clean.cut_short()
            while len(waiting) < BATCH:
                waiting.append(smaller(current) if current else widest())
            batch, waiting, idle = waiting[:BATCH], waiting[BATCH:], idle + BATCH
            batch = list({frozenset(e): e for e in batch if e and frozenset(e) not in tried}.values())
            tried.update(map(frozenset, batch))
            trials = yield from attempt.explore(batch)
            answered = [trial for trial in trials if trial.prediction.label is not None]
            if self.minds_refusals and not current and breadth > 1 and 2 * len(answered) < len(trials):
                breadth, idle = math.ceil(breadth / 2), 0
            for trial in sorted((trial for trial in trials if trial.met), key=lambda trial: len(trial.edits)):
                if (yield from self.is_valid(attempt, trial.edits)):
                    return trial
                if not current or len(trial.edits) < len(current):
                    current, idle = trial.edits, 0
                    halves = [
                        tuple(rng.sample(current, len(current) // 2))
                        for _ in range(BATCH if len(current) > 5 else 0)
                    ]
                    places = range(min(len(current), 2 * PATIENCE))  # it gives up before it tries more
                    waiting = halves + [current[:i] + current[i + 1 :] for i in places]
        return clean

    def _moves_by_site(self, attempt: Attempt, sites: Sequence[Site]) -> dict[Site, list[Site]]:
        moves, by_word = {}, dict[str, list[str]]()
        for site in sites:
            if len(sites) <= MANY_SITES:
                moves[site] = [move[0] for move in self.moves(attempt, (), site)]
                continue
            if site.old not in by_word:
                few = [move[0] for move in islice(self.moves(attempt, (), site), FEW_MOVES)]
                by_word[site.old] = [edit.new for edit in few if edit.old == site.old]
            moves[site] = [site.to(new) for new in by_word[site.old]]
        return {site: edits for site, edits in moves.items() if edits}

    def is_valid(self, attempt: Attempt, edits: Edits) -> Steps[bool]:
        """The cap and the constraints look at the last edit's text, so each edit takes a turn as the last."""
        if not self.cap(attempt.clean, edits):
            return False
        turns = [(*edits[i + 1 :], *edits[: i + 1]) for i in range(len(edits))]
        kept = [turn for turn in turns if self.cap(attempt.clean, turn)]
        for constraint in self.constraints:
            if len(kept) == len(turns):
                kept = yield from allowed([constraint], attempt.clean, kept)
        return len(kept) == len(turns)
