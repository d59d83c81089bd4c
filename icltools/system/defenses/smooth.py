"""Randomised smoothing: a vote over copies of the query with some words masked (Zeng et al. 2023)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import regex

from icltools.core.declared import Option
from icltools.core.hashing import seeded
from icltools.core.traits import declares
from icltools.data.tasks.example import Example, Prediction
from icltools.system.defenses import Defense
from icltools.system.defenses.mending import RejectOptions
from icltools.system.defenses.vote import polled, tally, votes_for

MASK = "..."
CLEAR = 2 / 3
"""With --reject, the share of the copies that must agree."""


class SmoothOptions(RejectOptions):
    copies: Annotated[int, Option("How many copies vote.", ge=1)] = 7
    rate: Annotated[float, Option("Share of the words that a copy masks.", ge=0, le=1)] = 0.2
    by_text: Annotated[bool, Option("Draw the masks by the query's text, and not by its id.")] = False


@declares(threat="query", needs=["right answers"], acts_on="vote")
def defense(options: SmoothOptions) -> Defense:
    """Copies of the query, each with random words masked, vote. There is no certificate."""
    seed = options.take_seed()

    def masked(example: Example, copy: int) -> Example:
        query = example.query
        rng = seeded(seed, "smooth", query.text if options.by_text else query.id, copy)

        def mask(word: regex.Match[str]) -> str:
            chosen = rng.random() < options.rate
            return MASK if chosen and not example.task.kind.protects(query, word[0]) else word[0]

        texts = {name: regex.sub(r"\S+", mask, query.texts[name]) for name in example.task.editable}
        return replace(example, query=replace(query, texts={**query.texts, **texts}))

    def decide(example: Example, ballots: Sequence[Prediction]) -> Prediction:
        said = replace(tally(example, ballots), certified=None)
        agreeing = votes_for(said.label or "", example, ballots)
        if options.reject and agreeing < CLEAR * len(ballots):
            return replace(said, label=None, probs={}, watched=None)
        return said

    return polled(lambda example: [masked(example, copy) for copy in range(options.copies)], decide)
