"""What the three training commands train on."""

from pathlib import Path
from typing import Any

from icltools.backends.local.tokens import Encoder
from icltools.errors import UserError, choose
from icltools.hashing import digest, digest_file
from icltools.records.rules import rules
from icltools.tasks.pool import Pool
from icltools.tasks.template import Template, overlap
from icltools.training.loop import Objective
from icltools.training.objectives import label_loss, language_loss
from icltools.training.poison import poisoning_templates, random_trigger, triggered_rows
from icltools.training.samples import epochs, passages, prompts

LOSSES = {"anchored": label_loss, "cross-entropy": label_loss, "lm": language_loss}
ROWS_WITH_DEMOS = 4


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


def finetuning(encoder: Encoder, pool: Pool, *, template: str, seed: int) -> Objective:
    pool.task.require_classes("`icl finetune`")
    facts = {"command": "finetune", **_data(pool), **_templates(pool.task.template(template))}
    return Objective(
        facts, prompts(encoder, pool.rows, [pool.task.template(template)], ROWS_WITH_DEMOS, seed), label_loss
    )


def _data(pool: Pool) -> dict[str, str]:
    return {"task": pool.task.name, "task_hash": digest(pool.task.definition), **pool.identity}


def _templates(*templates: Template) -> dict[str, Any]:
    ended = any(overlap(template.answers) for template in templates)
    return {"templates": [template.name for template in templates], **rules(labels_rule=ended)}
