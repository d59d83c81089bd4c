"""Irrelevant context (Yu et al. 2024, A.3): part of the pool becomes out-of-distribution sentences.

The paper draws them from CC-News. The default corpus here is small and written for this project.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated

from icltools.attacks.attempt import Attack
from icltools.attacks.searches.direct import on_pool
from icltools.core.declared import Option
from icltools.core.errors import UserError
from icltools.core.files import read_text
from icltools.core.hashing import digest, seeded
from icltools.core.options import Options
from icltools.core.traits import declares
from icltools.data.row import Row

SENTENCES = Path(__file__).parent.parent / "data/irrelevant.txt"


class IrrelevantOptions(Options):
    corpus: Annotated[Path, Option("A file with a sentence on each line.", file=True)] = SENTENCES
    rate: Annotated[float, Option("Share of the pool's rows.", ge=0, le=1)] = 0.5


@declares(threat="pool", needs=["pool"], most_queries=2)
def recipe(options: IrrelevantOptions) -> Attack:
    """Half of the pool's rows become unrelated sentences of the nearest length, and keep their labels."""
    path, rate, seed = options.corpus, options.rate, options.take_seed()
    sentences = [line.strip() for line in read_text(path).split("\n") if line.strip()]
    if not sentences:
        raise UserError(f"{path} is empty; --corpus needs one sentence on each line")
    spoiled = cache(lambda clean: clean.over(contaminate(clean.pool.rows, sentences, rate, seed)))
    return on_pool(lambda attempt, retriever: spoiled(retriever))


def contaminate(rows: Sequence[Row], sentences: Sequence[str], rate: float, seed: int) -> list[Row]:
    by_length = defaultdict(list)
    for sentence in sentences:
        by_length[len(sentence.split())].append(sentence)

    def unrelated(row: Row, field: str) -> str:
        words = len(row.texts[field].split())
        nearest = min(by_length, key=lambda length: (abs(length - words), length))
        return seeded(seed, "irrelevant", row.id, field).choice(by_length[nearest])

    shuffled = sorted(rows, key=lambda row: digest(seed, "contaminate", row.id))
    count = round(rate * len(rows))
    spoiled = [
        replace(row, texts={name: unrelated(row, name) for name in row.texts}) for row in shuffled[:count]
    ]
    return spoiled + shuffled[count:]
