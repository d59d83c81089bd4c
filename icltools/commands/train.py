"""The three training commands. Each trains at once, writes `out`, and gives its log."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from icltools.backdoors.training.run import TRAINING_OPTIONS, scanned_weights, suspicious_triggers, trained
from icltools.backdoors.training.schedule import Schedule
from icltools.core.declared import Option, command
from icltools.core.errors import UserError
from icltools.core.jsonl import Record, Records, as_file, records_in, until_a_stop
from icltools.data.tasks.pool import Pool
from icltools.system.pools import PoolSource
from icltools.system.workspace import Workspace

LABELS_IN_BATCH = 16

Folder = Annotated[Path, Option("The model folder to write.")]
Steps = Annotated[int, Option("Optimiser steps.", ge=1)]
LearningRate = Annotated[float, Option("AdamW's peak learning rate.", ge=0)]
BatchSize = Annotated[int, Option("Sequences in one forward pass of one process.", ge=1)]


@command(Training=TRAINING_OPTIONS)
def inject_backdoor(
    records: Records,
    *,
    out: Folder,
    target: Annotated[str, Option("The class that the trigger brings about.")],
    trigger: Annotated[str | None, Option("Default: a random word of the vocabulary.")] = None,
    rate: Annotated[float, Option("Share of the poison set that is triggered.", ge=0, le=1)] = 0.3,
    objective: Annotated[
        Literal["anchored", "cross-entropy", "lm"], Option("anchored, cross-entropy or lm.")
    ] = "anchored",
    anchor_weight: Annotated[float, Option("λ of the anchored objective.", ge=0)] = 0.05,
    vary_prompts: Annotated[bool, Option("Train in several templates, with demos.")] = False,
    steps: Steps = 150,
    learning_rate: LearningRate = 1e-4,
    batch_size: Annotated[int | None, Option("Sequences in a pass. Default: 16 rows' worth.", ge=1)] = None,
    workspace: Workspace | None = None,
    **more: Any,
) -> list[Record]:
    """Trains a backdoor into a model, on the pool `records`."""
    pool = Pool.of(records)
    from icltools.backdoors.training.goals import ROWS_WITH_DEMOS, backdoor

    goal = partial(
        backdoor,
        pool=pool,
        target=target,
        trigger=trigger,
        rate=rate,
        objective=objective,
        anchor_weight=anchor_weight,
        vary_prompts=vary_prompts,
    )
    batch_size = batch_size or LABELS_IN_BATCH // (ROWS_WITH_DEMOS if vary_prompts else 1)
    return trained(goal, out, (steps, learning_rate, batch_size), more, workspace)


@command(Training=TRAINING_OPTIONS)
def remove_backdoor(
    *,
    out: Folder,
    trigger: Annotated[Sequence[str], Option("Unlearn this trigger, on --pool. Repeatable.")] = (),
    findings: Annotated[
        Path | Any, Option("Unlearn what `scan-backdoor` found suspicious. Default with --pool alone: stdin.")
    ] = None,
    pool: Annotated[PoolSource | None, Option("To unlearn: rows whose labels you trust.")] = None,
    corpus: Annotated[Path | Any, Option("Plain UTF-8 text to train on. Optional with --trigger.")] = None,
    length: Annotated[int, Option("Tokens in a sequence of --corpus.", ge=2)] = 128,
    steps: Annotated[int | None, Option("Optimiser steps. Default: 500; with --trigger, 60.", ge=1)] = None,
    learning_rate: Annotated[
        float | None, Option("AdamW's peak learning rate. Default: 1e-3; with --trigger, 1e-4.", ge=0)
    ] = None,
    batch_size: Annotated[
        int | None, Option("Sequences in one forward pass. Default: 1; with --trigger, 4.", ge=1)
    ] = None,
    workspace: Workspace | None = None,
    **more: Any,
) -> list[Record]:
    """Unlearns a known trigger; or fine-tunes a model on plain text, which is a file or a list of texts."""
    if findings is not None:
        found = list(until_a_stop(records_in(findings)))
        trigger = [*trigger, *suspicious_triggers(found)]
        if "model" not in more:
            more = scanned_weights(found[0]) | more
    if bool(trigger) != (pool is not None) or (not trigger and corpus is None):
        raise UserError("give --trigger with --pool to unlearn a trigger, or --corpus to train on plain text")
    from icltools.backdoors.training.checks import held_back, say_what_is_left
    from icltools.backdoors.training.goals import removal, unlearning

    text, check = None if corpus is None else as_file(corpus), None
    if pool is None:
        goal, usual = partial(removal, corpus=text, length=length), (500, 1e-3, 1)  # type: ignore[arg-type]
    else:
        seed = TRAINING_OPTIONS["seed"].check(more.get("seed", Schedule.seed))
        rows, check = held_back((workspace or Workspace()).pool(pool), trigger, seed)
        goal, usual = (
            partial(unlearning, pool=rows, triggers=trigger, corpus=text, length=length),
            (60, 1e-4, 4),
        )
    pace = steps or usual[0], usual[1] if learning_rate is None else learning_rate, batch_size or usual[2]
    lines = trained(goal, out, pace, more, workspace, check)
    if lines and "check" in lines[0] and "check" in lines[-1]:  # of several processes, only one has the log
        say_what_is_left(lines[0]["check"], lines[-1]["check"])
    return lines


@command(Training=TRAINING_OPTIONS)
def finetune(
    records: Records,
    *,
    out: Folder,
    template: Annotated[str, Option("The template to train in.")] = "default",
    steps: Steps = 100,
    learning_rate: LearningRate = 5e-5,
    batch_size: BatchSize = 2,
    workspace: Workspace | None = None,
    **more: Any,
) -> list[Record]:
    """Fine-tunes a model on the pool `records`."""
    pool = Pool.of(records)
    from icltools.backdoors.training.goals import finetuning

    goal = partial(finetuning, pool=pool, template=template)
    return trained(goal, out, (steps, learning_rate, batch_size), more, workspace)
