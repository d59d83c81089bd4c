"""What an attacker does about a filter in front of the model, whether it is known or hidden."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest

from icltools.attacks.attempt import Attempt, Edits, Trial, apply
from icltools.attacks.searches import Moves, Site
from icltools.basics.scheduler import Steps
from icltools.tasks.example import Example

PATIENCE, PATIENCE_IF_SLOW = 400, 16
"""After so many candidates in a row that a filter undoes, the rest are taken to fare no better."""
LONGEST_FILTERED = 5000
"""Characters. A longer query would take too long to filter once for each candidate."""
DRAWS, MOST_SITES = 2, 500
STRONG = 0.5
"""A family is kept if it moves the answer by this share of what the best one does."""


def past_known_filter(
    attempt: Attempt, candidates: Iterable[Edits], patience: int | None = None
) -> Iterator[Edits]:
    """The candidates that the system's input defences neither refuse, nor undo, nor make like another.

    It ends early once `patience` candidates in a row have been dropped.
    """
    if not attempt.mend or not attempt.adapts or len(attempt.clean.query.text) > LONGEST_FILTERED:
        yield from candidates
        return
    seen, misses = [None, attempt.mend(attempt.clean)], 0
    clean_readings = attempt.readings(attempt.clean) if attempt.readings else []

    def is_vetoed(example: Example) -> bool:
        """Where all readings must agree, one that is the clean text's keeps the answer from turning wrong."""
        if not attempt.readings:
            return False
        readings = attempt.readings(example)
        return not readings or any(reading in clean_readings for reading in readings)

    for edits in candidates:
        example = apply(attempt.clean, edits)
        mended = attempt.mend(example)
        if edits[0].demo is not None or (mended not in seen and not is_vetoed(example)):
            seen.append(mended)
            misses = 0
            yield edits
            continue
        attempt.candidates += 1  # the system has resisted it, though at no query's cost
        if (misses := misses + 1) == patience:
            return


def in_turn(families: Sequence[Moves]) -> Moves:
    """A site's moves from each family in turn."""

    def moves(attempt: Attempt, made: Edits, site: Site) -> Iterator[Edits]:
        order = attempt.rng("families", site.demo, site.field, site.start).sample(families, len(families))
        rounds = zip_longest(*(family(attempt, made, site) for family in order))
        return filter(None, chain.from_iterable(rounds))

    return moves


def mixed(families: Sequence[Moves]) -> Moves:
    """The same, without the moves that a known filter stops."""

    def moves(attempt: Attempt, made: Edits, site: Site) -> Iterator[Edits]:
        patience = PATIENCE_IF_SLOW if attempt.has_slow_filter else PATIENCE
        return past_known_filter(attempt, in_turn(families)(attempt, made, site), patience)

    return moves


def strong_families(
    attempt: Attempt, clean: Trial, families: Mapping[str, Moves], sites: Sequence[Site]
) -> Steps[tuple[dict[str, Moves], list[Trial]]]:
    """The families that get through to the model, and the probes that showed it.

    A probe edits every word in the way of one family. If a hidden filter undoes that way, the answer stays.
    """
    if len(sites) > MOST_SITES:
        sites = attempt.rng("probed").sample(sites, MOST_SITES)
    probes: dict[Edits, str] = {}
    for family in families:
        drawn = [list(islice(families[family](attempt, (), site), DRAWS)) for site in sites]
        for draw in range(DRAWS):
            if edits := tuple(moves[draw % len(moves)][0] for moves in drawn if moves):
                probes[edits] = family
    trials = yield from attempt.judge(list(probes), probe=True)
    gains = dict.fromkeys(families, 0.0)
    for trial in trials:
        family = probes[trial.edits]
        gains[family] = max(gains[family], trial.objective - clean.objective)
    least = STRONG * max(gains.values())
    # A probe may be refused just for its many edits, which says nothing of a single one.
    refused = {probes[trial.edits] for trial in trials if trial.prediction.label is None}
    strong = [family for family, gain in gains.items() if gain >= least or family in refused]
    if clean.prediction.is_graded and not attempt.out_of_budget:
        attempt.notes["families"] = strong
    return {family: families[family] for family in strong}, trials
