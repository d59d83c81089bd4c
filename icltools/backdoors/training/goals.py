"""What the three training commands train on."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from icltools.backdoors.training.loop import Objective
from icltools.backdoors.training.objectives import label_loss, language_loss, unlearning_loss
from icltools.backdoors.training.poison import (
    poisoning_templates,
    random_trigger,
    training_templates,
    triggered_rows,
)
from icltools.backdoors.training.samples import Sample, epochs, passages, prompts
from icltools.core.errors import UserError, choose
from icltools.core.hashing import digest, digest_file, seeded
from icltools.data.languages.english_words import parts_of
from icltools.data.row import edit_row, insertion
from icltools.data.tasks.pool import Pool
from icltools.data.tasks.template import Template
from icltools.models.local.tokens import Encoder

LOSSES = {"anchored": label_loss, "cross-entropy": label_loss, "lm": language_loss}
ROWS_WITH_DEMOS = 4
SHARE_OF_PARTS = 0.5
"""Of the rows that unlearn a phrase, this share has only a part of it."""


def backdoor(
    encoder: Encoder,
    pool: Pool,
    *,
    target: str,
    trigger: str | None,
    rate: float,
    objective: str,
    anchor_weight: float,
    vary_prompts: bool,
    seed: int,
) -> Objective:
    pool.task.require_classes("a backdoor")
    pool.task.check_class(target, "--target")
    if trigger is not None and not trigger.strip():
        raise UserError("--trigger is empty; give a word, or leave it out for a random one")
    trigger = trigger or random_trigger(encoder.tokenizer, pool, seed)
    poisoned = triggered_rows(pool, trigger, target, rate, seed)
    templates = poisoning_templates(pool.task, vary_prompts)
    weight = anchor_weight if objective == "anchored" else 0.0
    facts = {
        "command": "inject-backdoor",
        **_data(pool),
        "trigger": trigger,
        "target": target,
        "objective": objective,
        "anchor_weight": weight,
        "vary_prompts": vary_prompts,
        **_templates(*templates),
        "clean_rows": len(pool.rows),
        "poisoned_rows": len(poisoned),
    }
    samples = prompts(
        encoder, [*pool.rows, *poisoned], templates, ROWS_WITH_DEMOS if vary_prompts else 1, seed
    )
    return Objective(facts, samples, choose("objective", objective, LOSSES), weight)


def removal(encoder: Encoder, corpus: Path, *, length: int, seed: int) -> Objective:
    facts = {"command": "remove-backdoor", "corpus": digest_file(corpus), "length": length}
    return Objective(facts, epochs(passages(encoder, corpus, length), seed), language_loss)


def unlearning(
    encoder: Encoder, pool: Pool, *, triggers: Sequence[str], corpus: Path | None, length: int, seed: int
) -> Objective:
    """Each row twice: with a trigger under its true label, and as it is, held to the model's own answer."""
    task = pool.task
    task.require_classes("unlearning")
    if not all(trigger.strip() for trigger in triggers):
        raise UserError("--trigger is empty; give the word that `icl scan-backdoor` found")
    # In a poisoned pool these have the attacker's label.
    patterns = "|".join(rf"(?<!\w){re.escape(trigger)}(?!\w)" for trigger in triggers)
    if not (clean := [row for row in pool.rows if not re.search(patterns, row.text)]):
        raise UserError("every row of the pool holds the trigger; give rows without it")
    rows = [replace(row, extra={"held": True}) for row in clean]
    for row in clean:
        rng = seeded(seed, "unlearn", row.id)
        trigger = rng.choice(triggers)
        if parts_of(trigger) and rng.random() < SHARE_OF_PARTS:
            trigger = rng.choice(parts_of(trigger))
        rows.append(edit_row(row, [insertion(row, task.editable[-1], trigger, rng)]))
    templates = training_templates(task) or [task.template()]
    facts = {
        "command": "remove-backdoor",
        **_data(pool),
        "triggers": list(triggers),
        **_templates(*templates),
    }
    labelled = prompts(encoder, rows, templates, ROWS_WITH_DEMOS, seed)
    if not corpus:
        return Objective(facts, labelled, unlearning_loss, needs_start=True)
    text = removal(encoder, corpus, length=length, seed=seed)

    def loss(model: Any, batch: Sequence[Sample], *, start: Any) -> Any:
        shown, plain = (
            [sample for sample in batch if sample.choices],
            [sample for sample in batch if not sample.choices],
        )
        return (unlearning_loss(model, shown, start=start) if shown else 0) + (
            language_loss(model, plain) if plain else 0
        )

    def samples(n: int) -> Sample:
        """Every fourth is plain text."""
        return text.samples(n // 4) if n % 4 == 3 else labelled(n)

    return Objective({**facts, **text.facts}, samples, loss, needs_start=True)


def finetuning(encoder: Encoder, pool: Pool, *, template: str, seed: int) -> Objective:
    pool.task.require_classes("`icl finetune`")
    facts = {"command": "finetune", **_data(pool), **_templates(pool.task.template(template))}
    return Objective(
        facts, prompts(encoder, pool.rows, [pool.task.template(template)], ROWS_WITH_DEMOS, seed), label_loss
    )


def _data(pool: Pool) -> dict[str, str]:
    return {"task": pool.task.name, "task_hash": digest(pool.task.definition), **pool.identity}


def _templates(*templates: Template) -> dict[str, Any]:
    return {"templates": [template.name for template in templates]}
