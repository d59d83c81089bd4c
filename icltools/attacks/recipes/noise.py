"""Random addition and deletion of characters: the baselines for DARD (Yu et al. 2024, section 5.2)."""

import math
import random
import string
from collections.abc import Callable
from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.searches.direct import once
from icltools.attacks.trial import Edits
from icltools.attacks.words import FieldOptions, editable_fields, is_protected, words_of
from icltools.core.declared import Option
from icltools.core.traits import declares
from icltools.data.row import Edit
from icltools.data.text import CHARACTER


class NoiseOptions(FieldOptions):
    rate: Annotated[float, Option("Share of the characters.", ge=0, le=1)] = 0.1


@declares(threat="slips", most_queries=2)
def addition(options: NoiseOptions) -> Attack:
    """A random letter before 10% of the query's characters."""
    return _noise(options, lambda character, rng: ("", rng.choice(string.ascii_lowercase)))


@declares(threat="slips", most_queries=2)
def deletion(options: NoiseOptions) -> Attack:
    """10% of the query's characters are removed."""
    return _noise(options, lambda character, rng: (character, ""))


def _noise(options: NoiseOptions, change: Callable[[str, random.Random], tuple[str, str]]) -> Attack:
    rate, fields = options.rate, editable_fields(options)

    def edits(attempt: Attempt) -> Edits:
        rng, made = attempt.rng(), []
        for field in fields(attempt.clean):
            protected = {
                place
                for word in words_of(attempt.clean, None, [field])
                if is_protected(attempt.clean, word)
                for place in range(word.start - 1, word.end + 1)
            }
            characters = CHARACTER.finditer(attempt.clean.query.texts[field])
            found = [character for character in characters if character.start() not in protected]
            for i in sorted(rng.sample(range(len(found)), math.ceil(round(rate * len(found), 9)))):
                made.append(Edit(None, field, found[i].start(), *change(found[i][0], rng)))
        return tuple(made)

    return once(edits)
