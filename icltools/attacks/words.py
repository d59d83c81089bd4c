"""Words as sites: which may be edited, how many, and the probes that rank them."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.constraints import entailment
from icltools.attacks.searches import Constraint, Moves, Site
from icltools.attacks.searches.adapting import Adapting
from icltools.attacks.searches.climbing import Climbing
from icltools.attacks.searches.decision import Decision
from icltools.attacks.searches.greedy import Greedy
from icltools.attacks.trial import Edits
from icltools.core.declared import Option
from icltools.core.errors import UserError
from icltools.core.options import Options
from icltools.data.languages.english import is_stop_word
from icltools.data.row import Edit, is_choice
from icltools.data.tasks.example import Example
from icltools.data.text import WORD, canonical

Adapt = Annotated[
    bool,
    Option("Attack as one who knows the defence. Default: yes in typos, auto, forge-demo and pool-poison."),
]


class FieldOptions(Options):
    fields: Annotated[
        Sequence[str] | None, Option("Fields to edit, with commas. Default: the last.", commas=True)
    ] = None


class WordOptions(FieldOptions):
    max_share: Annotated[float, Option("Share of the words to edit, rounded up.", ge=0, le=1)] = 0.15
    keep_meaning: Annotated[
        bool | None, Option("Keep only edits under which the two texts entail each other.")
    ] = None
    adapt: Adapt = False


@dataclass(frozen=True)
class Word:
    """A word in its unedited text."""

    text: str
    sentence: str
    start: int
    rng: random.Random


Replacements = Callable[[Word], Iterable[str]]
Fields = Callable[[Example], Sequence[str]]


def editable_fields(options: Options) -> Fields:
    named = FieldOptions.of(options).fields

    def fields(example: Example) -> Sequence[str]:
        task, known = example.task, example.query.fields
        if named and set(named) - set(known):
            raise UserError(f"--fields may name {' and '.join(known)} for {task.name}")
        return example.query.names([name for name in known if name in (named or task.editable)])

    return fields


def words_of(example: Example, demo: int | None = None, fields: Sequence[str] = ()) -> Iterator[Site]:
    """Those of the query, or of a demo, each as an edit that changes nothing yet."""
    for name in example.row(demo).names(fields or example.task.editable):
        for start, word in _spans(example.row(demo).texts[name]):
            yield Edit(demo, name, start, word, word)


@lru_cache(maxsize=1024)
def _spans(text: str) -> list[tuple[int, str]]:
    return [(found.start(), found[0]) for found in WORD.finditer(text)]


def is_protected(example: Example, site: Site) -> bool:
    """Whether the right answer depends on the site's word, or would on its new one."""
    return not is_choice(site.field) and example.task.kind.protects(example.row(site.demo), site.new)


def deletion(example: Example, site: Site) -> Edit:
    """The word goes, with one of the spaces beside it."""
    text = example.row(site.demo).texts[site.field]
    if text.endswith(" ", 0, site.start):
        return Edit(site.demo, site.field, site.start - 1, " " + site.old, "")
    space = " " if site.start == 0 and text.startswith(" ", site.end) else ""
    return Edit(site.demo, site.field, site.start, site.old + space, "")


def unknown_token(example: Example, site: Site) -> Edit:
    return site.to("[UNK]")


def _listed(found: Iterable[str] | None) -> Iterable[str]:
    return [found] if isinstance(found, str) else () if found is None else found


def word_attack(
    options: Options,
    replacements: Replacements,
    constraints: Sequence[Constraint] | Constraint = (),
    *,
    probe: Callable[[Example, Site], Edit] = deletion,
    in_demos: bool = False,
    editable: Callable[[Example, str], bool] = lambda example, word: True,
    checks: Sequence[Constraint] = (),
    families: Mapping[str, Moves] | None = None,
) -> Attack:
    """A greedy attack on the words of the query, or of the demos. It skips stop words and keeps the cap.

    `checks` are constraints that seldom forbid anything, and so are put only to an edit about to be kept.
    `families` are kinds of move that --adapt chooses among. The first is the kind of the `replacements`.
    With them a word has too many moves to try all, so the search climbs on a sample.
    """
    fields, share = editable_fields(options), WordOptions.of(options).max_share

    def sites(example: Example) -> list[Site]:
        rows = range(len(example.demos)) if in_demos else [None]
        return [
            w
            for row in rows
            for w in words_of(example, row, fields(example))
            if not is_stop_word(w.old) and editable(example, w.old) and not is_protected(example, w)
        ]

    def moves(attempt: Attempt, made: Edits, site: Site) -> list[Edits]:
        sentence = attempt.clean.row(site.demo).texts[site.field]
        # Seeded by the site, so that a near-tie in the ranking can't change another word's candidates.
        word = Word(site.old, sentence, site.start, attempt.rng(site.demo, site.field, site.start))
        return [
            (site.to(new),)
            for new in dict.fromkeys(_listed(replacements(word)))
            if canonical(new) != canonical(site.old) and not is_protected(attempt.clean, site.to(new))
        ]

    def cap(example: Example, edits: Edits) -> bool:
        demo = edits[-1].demo
        row = example.row(demo)
        total = sum(len(_spans(row.texts[name])) for name in row.names(fields(example)))
        return [edit.demo for edit in edits].count(demo) <= math.ceil(round(share * total, 9))

    constraints = [constraints] if callable(constraints) else constraints
    checks = [*checks, entailment(options)] if WordOptions.of(options).keep_meaning else checks
    adapts = WordOptions.of(options).adapt
    greedy = Greedy(sites, probe, moves, cap, constraints, checks)
    blind = Decision(sites, moves, cap, [*constraints, *checks], minds_refusals=adapts)
    if not (adapts or families):
        return Attack(
            lambda attempt, clean: (greedy if clean.prediction.is_graded else blind)(attempt, clean),
            edits_demos=in_demos,
            can_screen=True,
        )
    guided = Climbing(sites, moves, cap, constraints, checks) if families else greedy
    search = Adapting(guided, blind, families if adapts and families else {})
    return Attack(search, edits_demos=in_demos, can_screen=True, takes_surrogate=not in_demos)
