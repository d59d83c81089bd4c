"""Hill climbing: each query changes one edit of the best text so far, and the change stays if it helps.

A query goes to the word with the greatest expected improvement (Jones et al. 1998). Every candidate is
within the cap, so any query may be the success.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

from icltools.attacks.attempt import Attempt
from icltools.attacks.searches import Cap, Constraint, Moves, Site, Sites, allowed, improved, place_of
from icltools.attacks.searches.prospects import Forecast, Prospect, log_odds
from icltools.attacks.trial import Edits, Trial
from icltools.core.scheduler import Steps
from icltools.data.row import Edit

FIRST_GUESSES, MORE_GUESSES, GUESSES_FOR_A_QUERY = 4, ((5, 8), (3, 12)), 3
"""The edits that a surrogate scores: of every word; of so many leading words; and after each query."""
LED_QUERIES = 20
"""After so many, the victim is asked about the words that the surrogate has passed over."""
QUERIES_FOR_A_WIDER_BATCH, WIDEST_BATCH = 20, 4
SECOND_TURN = 2 / 3
"""The share of its promise that a word keeps for a further place in the same batch."""
FEWEST_QUERIES, QUERIES_FOR_A_WORD, MOST_QUERIES = 30, 2, 200
HOPELESS = 60
"""It gives up if, at its pace so far, the rest of the way would take more queries than this."""


@dataclass(frozen=True)
class Climbing:
    sites: Sites
    moves: Moves
    cap: Cap
    constraints: Sequence[Constraint] = ()
    checks: Sequence[Constraint] = ()
    is_minor: Callable[[Site], bool] = lambda site: False
    """Such a word seldom matters, and waits until the others have had FEWEST_QUERIES."""
    most_queries: int | None = None
    """By default MOST_QUERIES, or more in a text that has too many words for that."""

    def __call__(self, attempt: Attempt, start: Trial) -> Steps[Trial]:
        climb = _Climb(self, attempt, start)
        yield from climb.draw_first_edits()
        while not climb.is_over and (changes := (yield from climb.next_changes())):
            yield from climb.ask(changes)
        return climb.best


@dataclass(frozen=True)
class _Change:
    prospect: Prospect
    edit: Edit
    guess: float | None
    """None for an edit that has helped before, while another helped more."""


class _Climb:
    def __init__(self, search: Climbing, attempt: Attempt, start: Trial) -> None:
        self.search, self.attempt, self.start, self.best = search, attempt, start, start
        sites = search.sites(attempt.clean)
        self.prospects = [Prospect(site, iter(search.moves(attempt, (), site))) for site in sites]
        self.gains: dict[Edit, float] = dict.fromkeys(start.edits, math.inf)  # so those are never replaced
        self.runners_up: list[_Change] = []
        self.queries, self.fewest_queries = 0, FEWEST_QUERIES + QUERIES_FOR_A_WORD * len(sites)
        self.most_queries = search.most_queries or max(MOST_QUERIES, self.fewest_queries + HOPELESS)
        self.is_led = attempt.surrogate is not None

    @property
    def is_over(self) -> bool:
        if self.best.met or self.attempt.out_of_budget or self.queries >= self.most_queries:
            return True
        if self.queries < self.fewest_queries:
            return False
        height = log_odds(self.best.objective)
        climbed = height - log_odds(self.start.objective)
        return self.queries * -height >= HOPELESS * climbed

    def draw_first_edits(self) -> Steps[None]:
        if not self.is_led:
            yield from self._draw(self.prospects, 1)
            return
        yield from self._draw(self.prospects, FIRST_GUESSES)
        for width, count in MORE_GUESSES:
            left = [prospect for prospect in self.prospects if prospect.drawn]
            leading = sorted(left, key=lambda prospect: prospect.best_guess, reverse=True)[:width]
            yield from self._draw(leading, count)

    def _draw(self, prospects: Sequence[Prospect], count: int) -> Steps[None]:
        drawn = [(prospect, edit) for prospect in prospects for (edit,) in islice(prospect.undrawn, count)]
        objectives = yield from self.attempt.guess([(), *((edit,) for _, edit in drawn)])
        self.is_led = objectives is not None
        clean, *heights = map(log_odds, objectives or [0.5] * (len(drawn) + 1))
        for (prospect, edit), height in zip(drawn, heights, strict=True):
            prospect.drawn.append((height - clean, edit))
            prospect.drawn.sort(key=lambda guessed: guessed[0])

    def next_changes(self) -> Steps[list[_Change]]:
        """One at first, and more as the search grows long. So a batch never runs far past its success."""
        width = min(1 + self.queries // QUERIES_FOR_A_WIDER_BATCH, WIDEST_BATCH)
        waiting = [
            change for change in self.runners_up if self.gains[change.edit] > self._bar(change.prospect)
        ]
        changes, self.runners_up = waiting[:width], waiting[width:]
        forecast = Forecast.of(self.prospects)
        left = [prospect for prospect in self.prospects if prospect.drawn and self._bar(prospect) < math.inf]
        promises = {prospect: self._promise(prospect, forecast) for prospect in left}
        while promises and len(changes) < width:
            prospect = max(promises, key=promises.__getitem__)
            guess, edit = prospect.drawn.pop()
            changes.append(_Change(prospect, edit, guess))
            if not prospect.drawn:
                yield from self._draw([prospect], 1)
            promises[prospect] *= SECOND_TURN
            if not prospect.drawn or promises[prospect] == math.inf:
                del promises[prospect]
        return changes

    def _promise(self, prospect: Prospect, forecast: Forecast) -> float:
        if not prospect.results and self.search.is_minor(prospect.site) and self.queries < FEWEST_QUERIES:
            return 0
        if not prospect.results and not (self.is_led and self.queries < LED_QUERIES):
            return math.inf
        return forecast.expected_improvement(prospect, self._bar(prospect))

    def _replaced(self, prospect: Prospect) -> Edit | None:
        """The edit that must make way for a new one of this word: its own, or at the cap the weakest."""
        edits = self.best.edits
        if own := next((edit for edit in edits if place_of(edit) == place_of(prospect.site)), None):
            return own
        if self.search.cap(self.attempt.clean, (*edits, prospect.site)):
            return None
        in_its_row = [edit for edit in edits if edit.demo == prospect.site.demo]
        return min(in_its_row, key=self.gains.__getitem__)

    def _bar(self, prospect: Prospect) -> float:
        """The gain that a new edit of this word must beat."""
        replaced = self._replaced(prospect)
        return self.gains[replaced] if replaced else 0.0

    def _with(self, change: _Change) -> Edits:
        replaced = self._replaced(change.prospect)
        return (*(edit for edit in self.best.edits if edit != replaced), change.edit)

    def ask(self, changes: Sequence[_Change]) -> Steps[None]:
        change_of = {self._with(change): change for change in changes}
        candidates = yield from allowed(self.search.constraints, self.attempt.clean, list(change_of))
        trials = yield from self.attempt.judge(candidates)
        self.queries += len(changes)
        best = yield from improved(self.attempt.clean, self.best, trials, self.search.checks)
        for trial in trials:
            change = change_of[trial.edits]
            self._note(change, trial)
            if self.best.merit < trial.merit < best.merit:
                self.runners_up.append(_Change(change.prospect, change.edit, None))
        self.best = best
        if self.is_led and not self.is_over:
            asked = [change.prospect for change in changes if change.guess is not None]
            yield from self._draw(asked, GUESSES_FOR_A_QUERY)

    def _note(self, change: _Change, trial: Trial) -> None:
        rise = log_odds(trial.objective) - log_odds(self.best.objective)
        is_refused = trial.prediction.label is None
        gain = 0.0 if is_refused else self._bar(change.prospect) + rise
        self.gains[change.edit] = gain
        if change.guess is not None:
            change.prospect.results.append((change.guess, gain))
