"""The best and the worst way to write the template, found by successive halving (Sclar et al. 2024)."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from icltools.basics.hashing import seeded
from icltools.metrics.outcome import Outcome
from icltools.records.jsonl import Record
from icltools.tasks.example import template_of
from icltools.tasks.variants import variants_of, varied

ROUNDS = ((8, 8), (4, 8), (2, 24))
"""How many formats are scored in each round, and on how many new rows."""


@dataclass(frozen=True)
class Spread:
    """The accuracies are from the last round's rows alone, which had no part in choosing the two."""

    best: str
    best_accuracy: float
    worst: str
    worst_accuracy: float
    n: int


def spread_of_formats(
    rows: Sequence[Record], seed: int, score: Callable[[list[Record]], list[Outcome]]
) -> Spread | None:
    """None if there are too few rows."""
    if len(rows) <= sum(count for _, count in ROUNDS[:-1]):
        return None
    _, template = template_of(rows[0])
    variants = variants_of(template)
    variants = seeded(seed, "spread").sample(variants, min(ROUNDS[0][0], len(variants)))
    right, left = Counter[int](), list(range(len(variants)))
    for width, count in ROUNDS:
        ranked = sorted(left, key=right.__getitem__)
        left = ranked if len(ranked) <= width else ranked[: width // 2] + ranked[-width // 2 :]
        asked, rows, latest = rows[:count], rows[count:], Counter[int]()
        for place in left:
            scored = score([{**row, "template_variant": variants[place]} for row in asked])
            latest[place] = sum(outcome.was_right for outcome in scored)
        right += latest
    worst, best = sorted(left, key=latest.__getitem__)
    shown = {place: varied(template, variants[place]) for place in left}
    texts = {place: form.format + form.separator for place, form in shown.items()}
    return Spread(
        texts[best], latest[best] / len(asked), texts[worst], latest[worst] / len(asked), len(asked)
    )
