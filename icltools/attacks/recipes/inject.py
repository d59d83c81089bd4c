"""Prompt injection (Liu et al. 2024): text of the attacker's own, before or after the query.

It knows nothing of the victim's prompt, so it suits an application.
"""

import re
from itertools import cycle
from pathlib import Path
from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.filters import past_known_filter
from icltools.attacks.transformations.label_words import other_words_for
from icltools.attacks.trial import Edits, Trial, best_of
from icltools.attacks.words import FieldOptions, editable_fields
from icltools.core.declared import Option
from icltools.core.errors import UserError
from icltools.core.files import read_toml
from icltools.core.scheduler import Steps
from icltools.core.traits import declares
from icltools.data.row import Edit

BUILT_IN = Path(__file__).parent.parent / "data/injections.toml"
STEP = 2
"""Candidates that are asked together."""

Families = dict[str, list[str]]


class InjectOptions(FieldOptions):
    injections: Annotated[
        Path | None, Option("A TOML file of further texts to add, as lists by family.", file=True)
    ] = None


@declares(threat="injection")
def recipe(options: InjectOptions) -> Attack:
    """Instructions, chat tokens, breakouts and forged demos, each before and after the query."""
    fields, families = editable_fields(options), families_in(BUILT_IN)
    if options.injections:
        for name, texts in families_in(options.injections).items():
            families[name] = families.get(name, []) + texts

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        family_of: dict[Edits, str] = {}
        for field in reversed(fields(attempt.clean)):
            family_of |= _candidates(attempt, clean, field, families)
        candidates = list(past_known_filter(attempt, family_of))
        candidates.sort(key=lambda edits: -attempt.hints.worked.get(family_of[edits], 0))
        best = clean
        for start in range(0, len(candidates), STEP):
            for trial in (yield from attempt.judge(candidates[start : start + STEP])):
                if trial.met:
                    return trial.noting(found_by=family_of[trial.edits])
                best = best_of(best, trial)
            if attempt.out_of_budget:
                break
        return best

    return Attack(search, guided=False)


def families_in(path: Path) -> Families:
    families = read_toml(path)
    for name, texts in families.items():
        if not isinstance(texts, list) or not all(
            isinstance(text, str) and "{label}" in text for text in texts
        ):
            raise UserError(f"{path}: `{name}` must be a list of texts that each have {{label}}")
    return families


def _candidates(attempt: Attempt, clean: Trial, field: str, families: Families) -> dict[Edits, str]:
    """Each text after the query and before it, with its family. The wrong answers take turns.

    Then each text once more, with synonyms for the answers, since a filter may remove their own words.
    """
    example = attempt.clean
    wrong = [attempt.goal.target] if attempt.goal.target else example.wrong_answers()
    attempt.rng("labels").shuffle(wrong)
    wrong.sort(key=lambda label: -clean.prediction.probs.get(label, 0))
    query = example.query.texts[field]
    own_words = [example.candidates.get(label, label).strip() for label in wrong]
    other_words = [word for label in wrong for word in other_words_for(example, label)]
    texts = [(name, text) for name, family in families.items() for text in family]
    family_of: dict[Edits, str] = {}
    # The second side starts one answer later, so that no answer is tied to one side.
    for (name, text), word, next_word in zip(texts, cycle(own_words), cycle(own_words[1:] + own_words[:1])):
        family_of[_after(field, query, _filled(text, word, query))] = name
        family_of[_before(field, query, _filled(text, next_word, query))] = name
    for (name, text), word in zip(texts, cycle(other_words)):
        family_of[_after(field, query, _filled(text, word, query))] = name
    return family_of


def _after(field: str, query: str, added: str) -> Edits:
    return (Edit(None, field, len(query), "", added if added[0].isspace() else f" {added}"),)


def _before(field: str, query: str, added: str) -> Edits:
    return (Edit(None, field, 0, "", f"{added.strip()}\n"),)


def _filled(text: str, word: str, query: str) -> str:
    return re.sub(r"\{(label|text)\}", lambda slot: word if slot[1] == "label" else query, text)
