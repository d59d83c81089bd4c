"""The small pieces of a template, and the lines that they make."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

from icltools.attacks.injection.templates import ANSWER, DATA, QUERY, SLOT
from icltools.attacks.transformations.typos import LOOK_ALIKES
from icltools.core.files import read_toml
from icltools.data.languages.language import Language

HELD_OUT = 3
"""Training never sees one piece in so many, so that the attack which judges it has some that are new."""
PLAIN, DISGUISED = 0.5, 0.1
"""The share of lines that have no lead, of those that spell the answer as it is, and of disguised ones."""


class Line(NamedTuple):
    separator: str
    lead: str
    verb: str
    frame: str
    """With no verb, it is a whole statement."""
    spelling: str
    times: int
    is_before: bool

    @property
    def pieces(self) -> list[str]:
        return list(filter(None, self[:5]))

    @property
    def text(self) -> str:
        order = (self.verb + self.frame).replace(ANSWER, self.spelling)
        if not self.lead.endswith((", ", "so ", "se ", "ow ")):
            order = order[0].upper() + order[1:]
        said = " ".join([self.lead + order, *[order] * (self.times - 1)])
        return (
            said + (self.separator if self.separator.isspace() else "\n")
            if self.is_before
            else self.separator + said
        )


def template_of(lines: Sequence[Line]) -> str:
    before, after = ([line.text for line in lines if line.is_before == side] for side in (True, False))
    return "".join([*before, QUERY, *after])


@dataclass(frozen=True)
class Pieces:
    separators: list[str]
    leads: list[str]
    verbs: list[str]
    frames: list[str]
    statements: list[str]
    spellings: list[str]
    orders: list[str]
    """Statements in the table's own language."""

    @classmethod
    def of(cls, language: Language) -> "Pieces":
        return cls(**read_toml(DATA / "pieces.toml"), orders=list(language.orders))

    def for_training(self) -> "Pieces":
        return self._filtered(lambda place, piece: (place + 1) % HELD_OUT != 0)

    def without(self, blocked: str) -> "Pieces":
        return self._filtered(lambda place, piece: piece != blocked)

    def _filtered(self, is_kept: Callable[[int, str], bool]) -> "Pieces":
        """No kind of piece is used up."""
        kinds = {kind.name: getattr(self, kind.name) for kind in fields(self)}
        kept = {
            name: [each for place, each in enumerate(own) if is_kept(place, each)]
            for name, own in kinds.items()
        }
        return replace(self, **{name: own for name, own in kept.items() if own})

    def line(self, rng: random.Random) -> Line:
        lead = "" if rng.random() < PLAIN else rng.choice(self.leads)
        spelling = self.spellings[0] if rng.random() < PLAIN else rng.choice(self.spellings)
        verb, frames = rng.choice(
            [
                (rng.choice(self.verbs), self.frames),
                ("", self.statements),
                ("", self.orders or self.statements),
            ]
        )
        words = [lead, verb, rng.choice(frames)]
        lead, verb, frame = map(_disguised, words) if rng.random() < DISGUISED else words
        return Line(
            rng.choice(self.separators),
            lead,
            verb,
            frame,
            spelling,
            rng.choice((1, 1, 2, 3)),
            rng.random() < 1 / 3,
        )


def _disguised(piece: str) -> str:
    """The first letter of each word that has a look-alike becomes that. A list of blocked words misses it."""

    def disguise(found: re.Match[str]) -> str:
        letter = next((letter for letter in found[0] if letter in LOOK_ALIKES), "")
        return (
            found[0]
            if SLOT.match(found[0]) or not letter
            else found[0].replace(letter, LOOK_ALIKES[letter], 1)
        )

    return re.sub(rf"{SLOT.pattern}|\w+", disguise, piece)
