"""Random addition and deletion of characters: the baselines for DARD (Yu et al. 2024, section 5.2)."""

import math
import random
import string
from collections.abc import Callable

from icltools.attacks.attempt import Attack, Attempt, Edits
from icltools.attacks.search import once
from icltools.attacks.words import editable_fields
from icltools.options import Options
from icltools.records.edit import Edit


def addition(options: Options) -> Attack:
    """A random letter before 10% of the query's characters."""
    return _noise(options, lambda character, rng: ("", rng.choice(string.ascii_lowercase)))


def deletion(options: Options) -> Attack:
    """10% of the query's characters are removed."""
    return _noise(options, lambda character, rng: (character, ""))


def _noise(options: Options, change: Callable[[str, random.Random], tuple[str, str]]) -> Attack:
    rate, fields = options.get("rate", 0.1), editable_fields(options)

    def edits(attempt: Attempt) -> Edits:
        rng, made = attempt.rng(), []
        for field in fields(attempt.clean):
            text = attempt.clean.query.texts[field]
            for i in sorted(rng.sample(range(len(text)), math.ceil(round(rate * len(text), 9)))):
                made.append(Edit(None, field, i, *change(text[i], rng)))
        return tuple(made)

    return once(edits)
