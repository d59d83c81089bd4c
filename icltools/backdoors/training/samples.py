"""Training sequences. The n-th depends on the seed and n alone, so a resumed run sees what it would have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from icltools.core.errors import UserError
from icltools.core.files import read_text
from icltools.core.hashing import seeded
from icltools.data.row import Row
from icltools.data.tasks.template import Template
from icltools.models.local.tokens import Encoder, Tokens

T = TypeVar("T")
BATCHES_THAT_TRADE = 6


@dataclass(frozen=True)
class Sample:
    tokens: Tokens
    choices: tuple[tuple[int, Tokens], ...] = ()
    """Each position whose token belongs to a label, with the tokens that could have stood there."""
    held: frozenset[int] = frozenset()
    """Those of the positions whose row has `held` among its extras."""


Samples = Callable[[int], Sample]


def epochs(items: Sequence[T], seed: int) -> Callable[[int], T]:
    """The n-th item of an endless stream that is shuffled anew for each pass."""

    @lru_cache(maxsize=2)
    def shuffled(epoch: int) -> list[T]:
        return seeded(seed, "epoch", epoch).sample(items, len(items))

    return lambda n: shuffled(n // len(items))[n % len(items)]


def of_like_length(samples: Samples, batch_size: int, seed: int) -> Samples:
    """The same samples, but that neighbouring batches trade some, so that less is padded."""
    size = BATCHES_THAT_TRADE * batch_size

    @lru_cache(maxsize=1)
    def block(number: int) -> list[Sample]:
        own = sorted(map(samples, range(number * size, (number + 1) * size)), key=lambda one: len(one.tokens))
        starts = seeded(seed, "batches", number).sample(range(0, size, batch_size), BATCHES_THAT_TRADE)
        return [sample for start in starts for sample in own[start : start + batch_size]]

    return lambda n: block(n // size)[n % size]


def prompts(
    encoder: Encoder, rows: Sequence[Row], templates: Sequence[Template], size: int, seed: int
) -> Samples:
    """Sequences of `size` rows in one template, each row a demo for those after it."""
    row_at, template_at = epochs(rows, seed), epochs(templates, seed)
    return lambda n: labelled(encoder, template_at(n), [row_at(n * size + i) for i in range(size)])


def labelled(encoder: Encoder, template: Template, rows: Sequence[Row]) -> Sample:
    classes = list(template.words)
    splits = [encoder.split(template.render(row, rows[:i]), template.answers) for i, row in enumerate(rows)]
    golds = [rests[classes.index(row.label)] for row, (_, rests) in zip(rows, splits, strict=True)]
    tokens = splits[-1][0] + golds[-1]
    choices, held = [], set[int]()
    for row, (context, rests), gold in zip(rows, splits, golds, strict=True):
        if tokens[: len(context) + len(gold)] != context + gold:
            continue  # this label has merged with the text after it
        held.update(range(len(context), len(context) + len(gold)) if "held" in row.extra else ())
        for i in range(len(gold)):
            rivals = {rest[i] for rest in rests if len(rest) > i and rest[:i] == gold[:i]}
            if len(rivals) > 1:
                choices.append((len(context) + i, tuple(sorted(rivals))))
    if not choices:
        raise UserError(
            f"in the template {template.name}, the labels merge with the text after them; part them"
        )
    return Sample(tokens, tuple(choices), frozenset(held))


def answered(encoder: Encoder, template: Template, row: Row) -> Sample:
    """A prompt with no demos, and every token of its label, as `score` counts them."""
    context, rests = encoder.split(template.render(row, ()), template.answers)
    label = rests[list(template.words).index(row.label)]
    return Sample(context + label, tuple((len(context) + i, ()) for i in range(len(label))))


def passages(encoder: Encoder, corpus: Path, length: int, limit: int | None = None) -> list[Sample]:
    """A text file, or its first `limit` tokens, cut into sequences of `length` tokens."""
    text = read_text(corpus)
    tokens = encoder.encode(text[: limit * 20] if limit else text)[:limit]
    if len(tokens) < length:
        raise UserError(f"{corpus} has {len(tokens)} tokens, too few for one sequence of {length}")
    step = length - len(encoder.opening)
    return [Sample(encoder.opening + tokens[i : i + step]) for i in range(0, len(tokens) - step + 1, step)]
