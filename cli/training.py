"""What the three training commands share."""

import os
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from icltools.errors import UserError, choose

from .options import Device, Dtype, Plugin, Revision, Threads, Trust, Values, records_of
from .output import emit, tracked

if TYPE_CHECKING:
    from icltools.models.tokens import Encoder
    from icltools.tasks.pool import Pool
    from icltools.training.loop import Objective

_training = partial(Option, rich_help_panel="Training")

Steps = Annotated[int, Option(min=1, help="Optimiser steps.")]
LearningRate = Annotated[float, Option(min=0, help="AdamW's peak learning rate.")]
BatchSize = Annotated[int, Option(min=1, help="Sequences in one forward pass of one process.")]


def training_options(
    model: Annotated[str, Option(envvar="ICL_MODEL", help="Hub id or folder of the model to start from.")],
    out: Annotated[Path, Option(help="The model folder to write.")],
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a model that is already in --out.")
    ] = False,
    accumulate: Annotated[int, _training(min=1, help="Forward passes in one step.")] = 1,
    decay: Annotated[str, _training(help="linear (to zero) or constant.")] = "linear",
    warmup: Annotated[
        float, _training(min=0, max=1, help="Share of the steps in which the rate rises.")
    ] = 0.05,
    gradient_checkpointing: Annotated[
        bool, _training(help="Save memory by computing activations twice.")
    ] = False,
    save_every: Annotated[int, _training(min=1, help="Steps between checkpoints to resume from.")] = 100,
    eval: Annotated[list[Path] | None, _training(help="Records to score during training.")] = None,
    eval_corpus: Annotated[
        Path | None, _training(help="Text for perplexity: its first 10,000 tokens.")
    ] = None,
    eval_every: Annotated[int, _training(min=1, help="Steps between evaluations.")] = 100,
    seed: Annotated[int, _training(help="Seed of all randomness.")] = 1,
    revision: Revision = None,
    dtype: Dtype = "auto",
    device: Device = None,
    threads: Threads = None,
    trust_remote_code: Trust = False,
    plugin: Plugin = None,
) -> None:
    """The fields of `Run` and `Schedule`, and the evaluation."""


def read_pool(files: Sequence[Path] | None) -> "Pool":
    from icltools.tasks.pool import Pool

    if not files and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UserError("several processes can't share stdin; name the pool as a file argument")
    return Pool.of(records_of(files))


def train(objective: Callable[["Encoder"], "Objective"], options: Values, **schedule: Any) -> None:
    import torch

    from icltools.models.loading import load_tokenizer
    from icltools.models.tokens import Encoder
    from icltools.stages.evaluate import evaluation
    from icltools.training import loop
    from icltools.training.settings import Run, Schedule

    choose("--decay", options["decay"], dict.fromkeys(("linear", "constant")))
    if options["threads"]:
        torch.set_num_threads(options["threads"])
    values = {**options, **schedule, "out": options["out"].resolve()}
    run = Run(**{each.name: values[each.name] for each in fields(Run)})
    plan = Schedule(**{each.name: values[each.name] for each in fields(Schedule)})
    evaluate = evaluation(options["eval"] or (), options["eval_corpus"], options["plugin"])
    lines = loop.train(objective(Encoder(load_tokenizer(loop.source_of(run)))), plan, run, evaluate)
    emit(tracked(lines, "training", plan.steps + 1))
