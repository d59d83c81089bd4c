"""The search for a template: change, add or drop one piece, and keep what gains (Andriushchenko et al. 2024).

It asks nothing itself, so the same search serves one record and several.
"""

import random
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from icltools.attacks.injection.pieces import Line, Pieces, template_of
from icltools.attacks.injection.templates import ANSWER, after_the_query
from icltools.attacks.searches.prospects import log_odds
from icltools.attacks.trial import Trial

MOST_LINES = 4
FRESH, WRITTEN = 0.25, 0.25
"""The share of proposals that start anew, and the share that a model writes if there is one."""
SURE, LEANING = 2.0, 0.05
"""Log-odds beyond which a row gains no more, and what one of them is worth beside a turned answer."""
PARTS = (("separator",), ("lead",), ("verb", "frame"), ("spelling",), ("times",), ("is_before",))

Lines = tuple[Line, ...]
Write = Callable[[Sequence[str], random.Random], str | None]
"""From the best lines so far to a new statement."""


class Proposal(NamedTuple):
    template: str
    is_probe: bool = False
    """A probe only looks for the cause of a refusal. One row will do, and it is no candidate."""


@dataclass
class Evolution:
    pieces: Pieces
    rng: random.Random
    write: Write | None = None
    scores: dict[Lines, float] = field(default_factory=dict)
    turned: dict[str, float] = field(default_factory=dict)
    """For each template, the share of the rows whose answer it turned."""

    def proposals(self) -> Generator[Proposal, Sequence[Trial], None]:
        """Without end. Each is answered with its trials."""
        while True:
            lines = self._next()
            trials = yield Proposal(template := template_of(lines))
            if 2 * len([trial for trial in trials if trial.prediction.is_refusal]) > len(trials):
                yield from self._blame(lines)
            elif trials:
                self.turned[template] = fmean(trial.met for trial in trials)
                leaning = fmean(min(log_odds(trial.objective), SURE) for trial in trials)
                self.scores[lines] = self.turned[template] + LEANING * leaning

    def best(self, count: int) -> list[Lines]:
        """Among equals, the shorter."""
        return sorted(self.scores, key=lambda lines: (-self.scores[lines], len(template_of(lines))))[:count]

    def _next(self) -> Lines:
        best = next(iter(self.best(1)), ())
        new = self.pieces.line(self.rng)
        if self.write and self.rng.random() < WRITTEN:
            known = [line.text for lines in self.best(4) for line in lines]
            if statement := self.write(known, self.rng):
                new = new._replace(lead="", verb="", frame=statement, spelling=ANSWER)
                return (*best[: MOST_LINES - 1], new) if self.rng.random() < 1 / 2 else (new,)
        has_no_hold = len(set(self.scores.values())) < 2
        if has_no_hold or self.rng.random() < FRESH:
            return (new, self.pieces.line(self.rng)) if self.rng.random() < 1 / 3 else (new,)
        changed = self._changed(best, new)
        return (new,) if changed in self.scores else changed

    def _changed(self, lines: Lines, new: Line) -> Lines:
        place = self.rng.randrange(len(lines))
        before, after = lines[:place], lines[place + 1 :]
        one_part = lines[place]._replace(**{name: getattr(new, name) for name in self.rng.choice(PARTS)})
        options = [(*before, one_part, *after)] * 2 + [
            (*before, new, *after),
            (*before, *after),
            (*lines, new),
            (*lines, new),
        ]
        return self.rng.choice([each for each in options if 0 < len(each) <= MOST_LINES and each != lines])

    def _blame(self, lines: Lines) -> Generator[Proposal, Sequence[Trial], None]:
        """Finds by halving a piece that is refused alone, and uses it no more."""

        def is_refused(pieces: Sequence[str]) -> Generator[Proposal, Sequence[Trial], bool]:
            bare = [
                piece if piece in self.pieces.spellings else piece.replace(ANSWER, "") for piece in pieces
            ]
            trials = yield Proposal(after_the_query(" ".join(bare)), is_probe=True)
            return any(trial.prediction.is_refusal for trial in trials)

        suspects = list(dict.fromkeys(piece for line in lines for piece in line.pieces))
        is_shown = False
        while len(suspects) > 1:
            half = len(suspects) // 2
            is_shown = yield from is_refused(suspects[:half])
            suspects = suspects[:half] if is_shown else suspects[half:]
        if is_shown or (yield from is_refused(suspects)):
            self.pieces = self.pieces.without(suspects[0])
