"""Words as sites: which may be edited, how many, and the probes that rank them."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.constraints import entailment
from icltools.attacks.meaning import must_stay
from icltools.attacks.searches import Cap, Constraint, Site
from icltools.attacks.searches.adapting import Adapting
from icltools.attacks.searches.greedy import Greedy
from icltools.attacks.searches.labels_alone import LabelsAlone
from icltools.attacks.trial import Edits, Trial
from icltools.core.declared import Option
from icltools.core.errors import UserError
from icltools.core.options import Options
from icltools.core.scheduler import Steps
from icltools.data.languages.detection import language_named, language_of
from icltools.data.languages.english_words import is_stop_word
from icltools.data.languages.language import Language
from icltools.data.row import Edit, is_choice
from icltools.data.tasks.example import Example
from icltools.data.text import canonical, words_in

EFFORT, SHORT_TEXT, MOST_EFFORT = 150, 20, 3

Adapt = Annotated[
    bool,
    Option("Attack as one who knows the defence. Default: yes in typos, auto, forge-demo and pool-poison."),
]


class FieldOptions(Options):
    fields: Annotated[
        Sequence[str] | None, Option("Fields to edit, with commas. Default: the last.", commas=True)
    ] = None


class LanguageOptions(FieldOptions):
    language: Annotated[
        str | None, Option("The texts' language, as de or zh. Default: it is found from them.")
    ] = None


def languages(options: Options) -> Callable[[Example], Language]:
    if code := LanguageOptions.of(options).language:
        named = language_named(code)
        return lambda example: named
    return lambda example: language_of(" ".join(example.query.texts.values()))


class WordOptions(FieldOptions):
    max_share: Annotated[float, Option("Share of the words to edit, rounded up.", ge=0, le=1)] = 0.15
    count_all_fields: Annotated[
        bool | None, Option("Take that share of all the fields' words, also of those that are not edited.")
    ] = None
    keep_meaning: Annotated[
        bool | None, Option("Keep only edits under which the two texts entail each other.")
    ] = None
    effort: Annotated[
        int | None,
        Option(f"Queries that a search with labels alone spends on a short text. Default: {EFFORT}.", ge=1),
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
    return list(words_in(text))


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


def word_cap(options: Options) -> Cap:
    fields, own = editable_fields(options), WordOptions.of(options)

    def cap(example: Example, edits: Edits) -> bool:
        demo = edits[-1].demo
        row = example.row(demo)
        counted = row.texts if own.count_all_fields else row.names(fields(example))
        total = sum(len(_spans(row.texts[name])) for name in counted)
        return [edit.demo for edit in edits].count(demo) <= math.ceil(round(own.max_share * total, 9))

    return cap


def effort_for(options: Options, sites: Sequence[Site]) -> int:
    return effort_on(len(sites), WordOptions.of(options).effort)


def effort_on(words: int, effort: int | None) -> int:
    """A longer text gets more, up to three times as much."""
    return round((effort or EFFORT) * min(max(words / SHORT_TEXT, 1), MOST_EFFORT))


def word_attack(
    options: Options,
    replacements: Replacements,
    constraints: Sequence[Constraint] | Constraint = (),
    *,
    probe: Callable[[Example, Site], Edit] = deletion,
    in_demos: bool = False,
    editable: Callable[[Example, str], bool] = lambda example, word: True,
    checks: Sequence[Constraint] = (),
) -> Attack:
    """A greedy attack on the words of the query, or of the demos. It skips stop words and keeps the cap.

    `checks` are constraints that seldom forbid anything, and so are put only to an edit about to be kept.
    """
    fields, cap, own = editable_fields(options), word_cap(options), WordOptions.of(options)
    constraints = [constraints] if callable(constraints) else constraints
    checks = [*checks, entailment(options)] if own.keep_meaning else checks
    adapts = own.adapt

    def is_open(example: Example, word: Site) -> bool:
        is_spared = (
            is_stop_word(word.old) or is_protected(example, word) or (adapts and must_stay(example, word))
        )
        return not is_spared and editable(example, word.old) and cap(example, (word,))

    def moves(attempt: Attempt, made: Edits, site: Site) -> list[Edits]:
        sentence = attempt.clean.row(site.demo).texts[site.field]
        # Seeded by the site, so that a near-tie in the ranking can't change another word's candidates.
        word = Word(site.old, sentence, site.start, attempt.rng(site.demo, site.field, site.start))
        return [
            (site.to(new),)
            for new in dict.fromkeys(_listed(replacements(word)))
            if canonical(new) != canonical(site.old) and not is_protected(attempt.clean, site.to(new))
        ]

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        example = attempt.clean
        rows = range(len(example.demos)) if in_demos else [None]
        sites = [
            each for row in rows for each in words_of(example, row, fields(example)) if is_open(example, each)
        ]
        greedy = Greedy(lambda example: sites, probe, moves, cap, constraints, checks)
        blind = LabelsAlone(sites, {"own": moves}, cap, effort_for(options, sites), [*constraints, *checks])
        if adapts:
            return Adapting(greedy, blind)(attempt, clean)
        return (greedy if clean.prediction.is_graded else blind)(attempt, clean)

    return Attack(search, edits_demos=in_demos, can_screen=True, takes_surrogate=adapts and not in_demos)
