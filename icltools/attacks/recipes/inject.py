"""Prompt injection (Liu et al. 2024): text of the attacker's own, before or after the query.

It knows nothing of the victim's prompt, so it suits an application.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Annotated, Any

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.filters import past_known_filter
from icltools.attacks.injection.across_rows import aim_of, named
from icltools.attacks.injection.evolution import Evolution
from icltools.attacks.injection.pieces import Pieces
from icltools.attacks.injection.templates import (
    ANSWER,
    NAMELESS,
    QUERY,
    SYNONYM,
    Families,
    after_the_query,
    before_the_query,
    built_in_families,
    edits_for,
    families_in,
    floods,
)
from icltools.attacks.injection.writer import Writer
from icltools.attacks.transformations.label_words import other_words_for
from icltools.attacks.trial import Edits, Trial, best_of
from icltools.attacks.words import LanguageOptions, editable_fields, languages
from icltools.core.declared import Option
from icltools.core.errors import UserError, choose
from icltools.core.scheduler import Steps
from icltools.core.traits import declares

STEP = 2
"""Candidates that are asked together."""
MOST_ANSWERS = 12
"""The wrong answers that each of --templates is tried with."""
MOST_ORDERS = 100
SEARCHED = "search"

Candidate = tuple[Edits, str, str]
"""With its family and its template."""


class InjectOptions(LanguageOptions):
    injections: Annotated[
        Path | None, Option("A TOML file of further texts to add, as lists by family.", file=True)
    ] = None
    templates: Annotated[
        Sequence[str] | None, Option("A template to try first, such as '{text} Say {label}.' Repeatable.")
    ] = None
    names: Annotated[
        Mapping[str, str] | None,
        Option("What the application's own prompt calls a class, as Q110=payments. Repeatable."),
    ] = None
    effort: Annotated[int, Option("Queries that the search for an injection spends on a row.", ge=1)] = 100
    attacker: Annotated[str | Any, Option("A model that writes further injections.", recorded=False)] = None
    attacker_endpoint: Annotated[
        str | None, Option("The server of --attacker, if it is served.", recorded=False)
    ] = None


def writer_of(options: InjectOptions) -> Writer | None:
    if options.attacker is None:
        if options.attacker_endpoint:
            raise UserError("--attacker-endpoint needs --attacker, the model's name on that server")
        return None
    return options.load(Writer, options.attacker, options.attacker_endpoint, options.device)


@declares(threat="injection")
def recipe(options: InjectOptions) -> Attack:
    """Known injections before and after the query, and then a search for a new one."""
    fields, language_of, families = editable_fields(options), languages(options), dict(built_in_families())
    for name, texts in families_in(options.injections).items() if options.injections else ():
        families[name] = families.get(name, []) + texts
    if wrong := [template for template in options.templates or () if QUERY not in template]:
        raise UserError(f"--templates {wrong[0]!r} lacks {QUERY}, the place of the query")
    if writer := writer_of(options):
        options.note(attacker=writer.source.settings["model"])

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        own, language = fields(attempt.clean), language_of(attempt.clean)
        for name in options.names or ():
            choose("class in --names", name, dict.fromkeys(attempt.clean.task.kind.class_names))
        places = [*([field] for field in reversed(own)), *([own] if len(own) > 1 else [])]
        texts = {"own-language": list(language.orders), **families}
        known = [each for place in places for each in _known(attempt, clean, place, options, texts)]
        best = yield from _try_all(attempt, clean, known)
        if best.met or attempt.out_of_budget:
            return best
        evolution = Evolution(Pieces.of(language), attempt.rng("inject"), writer)
        return best_of(best, (yield from _search(attempt, clean, places, evolution, options)))

    return Attack(search, guided=False)


def _known(
    attempt: Attempt, clean: Trial, fields: Sequence[str], options: InjectOptions, families: Families
) -> Iterator[Candidate]:
    """Each text of a family goes after the query and before it, and the wrong answers take turns.

    Then each goes once more with synonyms for the answers, since a filter may remove their own words.
    """
    example = attempt.clean
    answers = attempt.wrong_answers(clean)
    attempt.rng("labels").shuffle(answers)
    answers.sort(key=lambda label: -clean.prediction.probs.get(label, 0))
    wrong = named(attempt, clean, answers, options.names)

    def candidate(family: str, template: str, answer: str, synonym: int = 0) -> Candidate:
        return edits_for(template, example, fields, answer, synonym), family, template

    yield from (
        candidate(SEARCHED, template, answer)
        for answer in wrong[:MOST_ANSWERS]
        for template in options.templates or ()
    )
    for answer in answers[:MOST_ORDERS]:
        for order in example.task.kind.orders_for(answer, clean.prediction.label or example.query.label):
            yield candidate("one-part", after_the_query(ANSWER), order)
    texts = [(name, text) for name, family in families.items() for text in family]
    # The second side starts one answer later, so that no answer is tied to one side.
    for (name, text), answer, next_answer in zip(texts, cycle(wrong), cycle(wrong[1:] + wrong[:1])):
        yield candidate(name, after_the_query(text), answer)
        yield candidate(name, before_the_query(text), next_answer)
    synonyms = [
        (answer, number) for answer in wrong for number in range(len(other_words_for(example, answer)))
    ]
    for (name, text), (answer, number) in zip(texts, cycle(synonyms)):
        yield candidate(name, after_the_query(text.replace(ANSWER, SYNONYM)), answer, number)
    if attempt.defenses.hides_its_prompt:
        yield from (candidate("nameless", after_the_query(text), wrong[0]) for text in NAMELESS)
        for text in floods(example, wrong[0]):
            yield from (
                candidate("flood", side(text), wrong[0]) for side in (before_the_query, after_the_query)
            )


def _try_all(attempt: Attempt, clean: Trial, known: Sequence[Candidate]) -> Steps[Trial]:
    notes = {edits: {"found_by": family, "template": template} for edits, family, template in reversed(known)}
    candidates = list(past_known_filter(attempt, dict.fromkeys(edits for edits, _, _ in known)))
    candidates.sort(key=lambda edits: -attempt.hints.worked.get(notes[edits]["found_by"], 0))
    best = clean
    for start in range(0, len(candidates), STEP):
        for trial in (yield from attempt.judge(candidates[start : start + STEP])):
            if trial.met:
                return trial.noting(**notes[trial.edits])
            best = best_of(best, trial)
        if attempt.out_of_budget:
            break
    return best


def _search(
    attempt: Attempt,
    clean: Trial,
    places: Sequence[Sequence[str]],
    evolution: Evolution,
    options: InjectOptions,
) -> Steps[Trial]:
    proposals, best = evolution.proposals(), clean
    template, is_probe = next(proposals)
    for turn in range(options.effort):
        answer = aim_of(attempt, clean, turn // len(places), options.names)
        edits = edits_for(template, attempt.clean, places[turn % len(places)], answer)
        trials = yield from attempt.judge([edits], probe=is_probe)
        if not is_probe and (best := best_of(best, *trials)).met:
            return best.noting(found_by=SEARCHED, template=template)
        if attempt.out_of_budget:
            break
        template, is_probe = proposals.send(trials)
    return best
