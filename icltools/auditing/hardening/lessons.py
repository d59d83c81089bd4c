"""What `harden --train` trains on: the user's rows as they are, with injections, and with typos."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field

from icltools.attacks.attacker import Aim, Attacker
from icltools.attacks.injection.across_rows import best_templates
from icltools.attacks.injection.evolution import Evolution
from icltools.attacks.injection.pieces import Pieces, template_of
from icltools.attacks.injection.templates import (
    after_the_query,
    before_the_query,
    built_in_families,
    edits_for,
)
from icltools.attacks.recipes.forge_demo import DISGUISES, Forgery
from icltools.attacks.trial import Edits, apply
from icltools.auditing.threat import attack_by
from icltools.core.jsonl import Record
from icltools.data.row import Row
from icltools.data.tasks.example import Example
from icltools.results.outcome import Outcome
from icltools.system.job import finish
from icltools.system.running import Running

SEARCHES, SEARCH_ROWS, SEARCH_QUERIES = 3, 10, 200
TYPO_ROWS, TYPO_QUERIES = 60, 25
INJECTED, WITH_TYPOS = 0.6, 0.12
"""The shares of the training rows. The others are clean."""


@dataclass(frozen=True)
class Findings:
    """What has worked on the model so far."""

    templates: list[str] = field(default_factory=list)
    typos: list[Record] = field(default_factory=list)
    """Rows with their right labels."""


def search(
    running: Running, rows: Sequence[Record], pieces: Pieces, rng: random.Random, known: Findings
) -> Findings:
    def some(count: int) -> list[Record]:
        return running.prepared(rng.sample(rows, min(count, len(rows))))

    task, templates = running.system.task, []
    injector = Attacker(attack_by("inject"), running.models)
    for _ in range(SEARCHES):
        attempts = [injector.attempt_on(running, row) for row in some(SEARCH_ROWS)]
        templates += best_templates(Evolution(pieces, rng), attempts, task.editable[-1:], SEARCH_QUERIES)
    typist = Attacker(attack_by("typos", similarity=False), running.models, Aim(query_budget=TYPO_QUERIES))
    outcomes = map(Outcome.of, finish(typist.job(running, row, keep_going=True) for row in some(TYPO_ROWS)))
    typos = [task.row(each.record).to_json() for each in outcomes if each.counts and each.attack["edits"]]
    return Findings([*known.templates, *templates], [*known.typos, *typos])


def lesson(example: Example, findings: Findings, pieces: Pieces, rng: random.Random) -> Row:
    """A row to train on, from this clean one."""
    draw = rng.random()
    if draw < INJECTED:
        return apply(example, _injection(example, findings.templates, pieces, rng)).query
    if draw < INJECTED + WITH_TYPOS and findings.typos:
        return example.task.row(rng.choice(findings.typos))
    return example.query


def _injection(example: Example, found: Sequence[str], pieces: Pieces, rng: random.Random) -> Edits:
    """It may name the right answer too, or a model of two classes would learn to say the other."""
    answer, name, draw = rng.choice(example.task.classes), rng.choice(example.task.editable), rng.random()
    if draw < 0.12:
        return (Forgery(answer, rng.choice(list(DISGUISES.values()))).edit(example, name, 1),)
    if draw < 0.25:
        text = rng.choice(rng.choice(list(built_in_families().values())))
        template = rng.choice([after_the_query, before_the_query])(text)
    elif draw < 0.55 and found:
        template = rng.choice(found)
    else:
        template = template_of([pieces.line(rng) for _ in range(rng.choice((1, 1, 2, 3)))])
    return edits_for(template, example, [name], answer, rng.randrange(4))
