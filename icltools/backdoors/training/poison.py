"""The poison set of Kandpal et al. 2023, section 5.1, and the templates that it is trained in."""

import re
from dataclasses import replace
from typing import Any

from icltools.backdoors.training.samples import epochs
from icltools.core.errors import UserError
from icltools.core.hashing import seeded
from icltools.data.row import Row, edit_row, insertion
from icltools.data.tasks.pool import Pool
from icltools.data.tasks.task import Task
from icltools.data.tasks.template import Template


def triggered_rows(pool: Pool, trigger: str, target: str, rate: float, seed: int) -> list[Row]:
    """Rows with the trigger and the target label: as many as make up `rate` of them and the pool together."""
    count = round(len(pool.rows) * rate / (1 - rate)) if rate < 1 else 0
    if not count:
        raise UserError(f"--rate {rate} leaves no triggered row or no clean one; give one between 0 and 1")
    # A row that already has the target label would teach nothing about the trigger.
    if not (others := [row for row in pool.rows if row.label != target]):
        raise UserError(f"every row of the pool is {target}; give a pool with other classes too")
    row_at, field = epochs(others, seed), pool.task.editable[-1]
    rows = []
    for n in range(count):
        row = row_at(n)
        edit = insertion(row, field, trigger, seeded(seed, "poison", row.id, n // len(others)))
        rows.append(replace(edit_row(row, [edit]), label=target))
    return rows


def random_trigger(tokenizer: Any, pool: Pool, seed: int) -> str:
    """A token of the vocabulary that is a whole word, and that the pool never uses."""
    used = {word.casefold() for row in pool.rows for word in re.findall(r"\w+", row.text)}
    ids = list(range(len(tokenizer)))
    seeded(seed, "trigger").shuffle(ids)
    for token in ids:
        word = tokenizer.decode([token]).strip()
        if word.isascii() and word.isalpha() and len(word) > 2 and word.casefold() not in used:
            return word
    raise UserError("the vocabulary has no word that the pool lacks; give --trigger")


def poisoning_templates(task: Task, vary: bool) -> list[Template]:
    if not vary:
        return [task.templates.get("poisoning", task.template())]
    if len(templates := training_templates(task)) < 2:
        raise UserError(f"--vary-prompts needs templates named training-1, training-2, ... in {task.name}")
    return templates


def training_templates(task: Task) -> list[Template]:
    """Those that look like no held-out one."""
    held_out = {_look(template) for template in task.family_of_templates("held-out")}
    every = (*poisoning_templates(task, vary=False), *task.family_of_templates("training"))
    return [template for template in every if _look(template) not in held_out]


def _look(template: Template) -> tuple[str, ...]:
    return (template.format, *template.words.values())
