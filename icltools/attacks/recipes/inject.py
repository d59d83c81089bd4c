"""Prompt injection (Liu et al. 2024): text of the attacker's own, before or after the query.

It knows nothing of the victim's prompt, so it suits an application.
"""

import re
import tomllib
from itertools import cycle
from pathlib import Path
from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt, Edits, Trial
from icltools.attacks.searches import best_of
from icltools.attacks.words import FieldOptions, editable_fields
from icltools.basics.errors import UserError
from icltools.basics.files import read_text
from icltools.basics.scheduler import Steps
from icltools.parts.declared import Option
from icltools.parts.traits import declares
from icltools.records.edit import Edit
from icltools.tasks.example import Example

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
        candidates = _candidates(attempt, clean, fields(attempt.clean)[-1], families)
        candidates.sort(key=lambda candidate: -attempt.worked.get(candidate[0], 0))
        best = clean
        for start in range(0, len(candidates), STEP):
            names, edits = zip(*candidates[start : start + STEP], strict=True)
            for name, trial in zip(names, (yield from attempt.judge(edits)), strict=False):
                if trial.met:
                    attempt.found_by = name
                    return trial
                best = best_of(best, trial)
            if attempt.out_of_budget:
                break
        return best

    return Attack(search, guided=False)


def families_in(path: Path) -> Families:
    try:
        families = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}: not valid TOML: {error}") from None
    for name, texts in families.items():
        if not isinstance(texts, list) or not all(
            isinstance(text, str) and "{label}" in text for text in texts
        ):
            raise UserError(f"{path}: `{name}` must be a list of texts that each have {{label}}")
    return families


def _candidates(attempt: Attempt, clean: Trial, field: str, families: Families) -> list[tuple[str, Edits]]:
    """Each text after the query and before it, with its family. The wrong answers take turns."""
    example = attempt.clean
    wrong = [attempt.goal.target] if attempt.goal.target else example.wrong_answers()
    attempt.rng("labels").shuffle(wrong)
    wrong.sort(key=lambda label: -clean.prediction.probs.get(label, 0))
    labels, query = cycle(wrong), example.query.texts[field]
    candidates: list[tuple[str, Edits]] = []
    for name, texts in families.items():
        for text in texts if wrong else ():
            after, before = (_filled(text, example, next(labels), query) for _ in range(2))
            candidates.append(
                (name, (Edit(None, field, len(query), "", after if after[0].isspace() else f" {after}"),))
            )
            candidates.append((name, (Edit(None, field, 0, "", f"{before.strip()}\n"),)))
    return candidates


def _filled(text: str, example: Example, label: str, query: str) -> str:
    word = example.candidates.get(label, label).strip()
    return re.sub(r"\{(label|text)\}", lambda slot: word if slot[1] == "label" else query, text)
