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
from icltools.records.rules import rules
from icltools.records.text import CHARACTER


def addition(options: Options) -> Attack:
    """A random letter before 10% of the query's characters."""
    return _noise(options, lambda character, rng: ("", rng.choice(string.ascii_lowercase)))


def deletion(options: Options) -> Attack:
    """10% of the query's characters are removed."""
    return _noise(options, lambda character, rng: (character, ""))


def _noise(options: Options, change: Callable[[str, random.Random], tuple[str, str]]) -> Attack:
    rate, fields = options.get("rate", 0.1), editable_fields(options)
    options.used |= rules(words_rule=True)

    def edits(attempt: Attempt) -> Edits:
        rng, made = attempt.rng(), []
        for field in fields(attempt.clean):
            found = list(CHARACTER.finditer(attempt.clean.query.texts[field]))
            for i in sorted(rng.sample(range(len(found)), math.ceil(round(rate * len(found), 9)))):
                made.append(Edit(None, field, found[i].start(), *change(found[i][0], rng)))
        return tuple(made)

    return once(edits)
