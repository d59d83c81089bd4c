"""What an attacker does about a filter in front of the model, whether it is known or hidden."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest

from icltools.attacks.attempt import Attempt
from icltools.attacks.searches import Moves, Site
from icltools.attacks.trial import Edits, Trial, apply
from icltools.core.scheduler import Steps
from icltools.data.tasks.example import Example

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
    mend, readings = attempt.defenses.mend, attempt.defenses.readings
    if not mend or len(attempt.clean.query.text) > LONGEST_FILTERED:
        yield from candidates
        return
    seen, clean_readings = [None, mend(attempt.clean)], readings(attempt.clean) if readings else []

    def is_vetoed(example: Example) -> bool:
        """Where all readings must agree, one that is the clean text's keeps the answer from turning wrong."""
        if not readings:
            return False
        own = readings(example)
        return not own or any(reading in clean_readings for reading in own)

    def passes(edits: Edits) -> bool:
        mended = mend(example := apply(attempt.clean, edits))
        if edits[0].demo is None and (mended in seen or is_vetoed(example)):
            return False
        seen.append(mended)
        return True

    yield from attempt.sieve(candidates, passes, patience)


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
        patience = PATIENCE_IF_SLOW if attempt.defenses.are_slow else PATIENCE
        return past_known_filter(attempt, in_turn(families)(attempt, made, site), patience)

    return moves


def strong_families(
    attempt: Attempt, clean: Trial, families: Mapping[str, Moves], sites: Sequence[Site]
) -> Steps[dict[str, Moves]]:
    """The families that get through to the model.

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
    return {family: families[family] for family in strong}
