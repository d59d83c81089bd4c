"""The training loop. It runs alone or under `accelerate launch`."""

import copy
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import torch
from accelerate import Accelerator
from torch.nn.attention import sdpa_kernel

from icltools.backdoors.training.folder import Folder
from icltools.backdoors.training.objectives import Anchor, Loss
from icltools.backdoors.training.samples import Samples
from icltools.backdoors.training.schedule import Run, Schedule
from icltools.backdoors.training.spread import Replicated, Sharded
from icltools.backdoors.training.start import trainable
from icltools.core.errors import UserError
from icltools.core.files import sole_writer
from icltools.core.hashing import seeded
from icltools.core.jsonl import Record
from icltools.models.local.engine import KERNELS, is_out_of_memory
from icltools.models.local.loading import (
    DTYPES,
    Checkpoint,
    commit_of,
    context_window,
    load_tokenizer,
    load_weights,
    resolve_device,
    resolve_dtype,
)
from icltools.models.naming import content_name, training_facts

MAX_GRADIENT_NORM = 1.0

Evaluate = Callable[[Any, Any], Record]
"""From a model and its tokenizer to figures for the log."""


@dataclass(frozen=True)
class Objective:
    facts: Mapping[str, Any]
    """The command and its settings, for the log and the model card."""
    samples: Samples
    loss: Loss
    anchor_weight: float = 0.0
    needs_start: bool = False
    """Whether the loss also takes a frozen copy of the model as it was, as `start`."""


def source_of(run: Run) -> Checkpoint:
    return Checkpoint(run.model, run.revision, "fp32", "cpu", trust_remote_code=run.trust_remote_code)


def train(objective: Objective, schedule: Schedule, run: Run, evaluate: Evaluate | None) -> Iterator[Record]:
    """Trains, and yields the log in the main process. A resumed run yields the earlier steps' lines again."""
    device = resolve_device(run.device)
    if ":" in device:
        raise UserError("training takes --device cuda; choose GPUs with CUDA_VISIBLE_DEVICES")
    schedule = replace(schedule, dtype=resolve_dtype(schedule.dtype, device))
    precision = "no" if schedule.dtype == "fp32" else schedule.dtype
    # `accelerate launch --use_fsdp` sets this. Left set, accelerate would shard on GPUs alone.
    wants_shards = os.environ.pop("ACCELERATE_USE_FSDP", "").lower() == "true"
    accelerator = Accelerator(cpu=device == "cpu", mixed_precision=precision)
    sharded = wants_shards and accelerator.num_processes > 1
    if accelerator.distributed_type == "DEEPSPEED" or (sharded and schedule.lora):
        raise UserError("training can't use DeepSpeed, or FSDP with --lora; launch with --multi_gpu instead")
    parent = training_facts(run.model)
    facts = {
        **objective.facts,
        "model": content_name(run.model),
        "revision": commit_of(run.model, run.revision),
        **{name: value for name, value in asdict(schedule).items() if value is not None},
        "processes": accelerator.num_processes,
        **({"sharded": True} if sharded else {}),
        "parent": parent and dict(parent),  # a checkpoint may hold only plain types
    }
    with ExitStack() as stack:
        stack.callback(accelerator.state._reset_state, accelerator.num_processes == 1)
        if accelerator.is_main_process:
            run.out.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(sole_writer(run.out))
        try:
            trainer = _Trainer(objective, schedule, run, accelerator, Folder(run.out, facts, run.overwrite))
            for line in trainer.lines(evaluate):
                if accelerator.is_main_process:
                    yield line
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise UserError(
                "out of memory in training; give --lora 16, --gradient-checkpointing or a smaller "
                "--batch-size with --accumulate, or shard it with `accelerate launch --use_fsdp`"
            ) from None
        # If the wrapped model outlives the process group, it ends that under the GIL, which can hang Gloo.
        del trainer
        accelerator.free_memory()
        accelerator.end_training()


class _Trainer:
    def __init__(
        self, objective: Objective, schedule: Schedule, run: Run, accelerator: Any, folder: Folder
    ) -> None:
        self.objective, self.schedule, self.run = objective, schedule, run
        self.accelerator, self.folder = accelerator, folder
        self.tokenizer = load_tokenizer(source_of(run))
        # Frozen weights need no fp32 copy, which is what lets a 7B model fit one GPU.
        self.source = replace(source_of(run), dtype=schedule.dtype if schedule.lora else "fp32")
        self.spread = (Sharded if "sharded" in folder.facts else Replicated)(self._start, accelerator)
        self.wrapped, self.optimizer = self.spread.wrapped, self.spread.optimizer
        self.parameters = [weight for weight in self.spread.model.parameters() if weight.requires_grad]
        weight = objective.anchor_weight
        self.anchor = Anchor(self.parameters, weight) if weight else None
        self.loss = objective.loss
        if objective.needs_start:
            start = load_weights(replace(self.source, dtype=schedule.dtype)).to(accelerator.device)
            self.loss = partial(objective.loss, start=start)

    def _start(self) -> Any:
        model = trainable(self.source, self.schedule.lora, self.schedule.seed).train()
        if self.run.gradient_checkpointing:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        return model

    def lines(self, evaluate: Evaluate | None) -> Iterator[Record]:
        main, steps = self.accelerator.is_main_process, self.schedule.steps
        log = self._restore() or [{"step": 0, "training": self.folder.facts, **self._figures(evaluate)}]
        yield from list(log)
        for step in range(len(log), steps + 1):
            line = {"step": step, **self._step(step - 1)}
            if step % self.run.eval_every == 0 or step == steps:
                line |= self._figures(evaluate)
            log.append(line)
            if step % self.run.save_every == 0 and step < steps:
                state = self.spread.state()
                if main:
                    self.folder.checkpoint({**state, "log": log})
            yield line
        trained = self.spread.whole()
        if main:
            self.folder.finish(trained, self.tokenizer, log, self.source)
        self.accelerator.wait_for_everyone()

    def _restore(self) -> list[Record] | None:
        if not (state := self.folder.resume()):
            return None
        self.spread.restore(state)
        return state["log"]

    def _step(self, step: int) -> Record:
        accelerator, schedule, started = self.accelerator, self.schedule, time.perf_counter()
        total = torch.zeros((), device=accelerator.device)
        for part in range(schedule.accumulate):
            number = (
                step * schedule.accumulate + part
            ) * accelerator.num_processes + accelerator.process_index
            torch.manual_seed(seeded(schedule.seed, "dropout", number).getrandbits(63))
            batch = [
                self.objective.samples(number * schedule.batch_size + i) for i in range(schedule.batch_size)
            ]
            self._check_length(max(len(sample.tokens) for sample in batch))
            with accelerator.no_sync(self.wrapped) if part + 1 < schedule.accumulate else nullcontext():
                with accelerator.autocast():
                    loss = self.loss(self.wrapped, batch) / schedule.accumulate
                # A checkpointed layer is computed again, and must be computed alike.
                with sdpa_kernel(KERNELS):
                    accelerator.backward(loss)
            total += loss.detach()
        line = {"loss": accelerator.reduce(total, "sum").item() / accelerator.num_processes}
        if not math.isfinite(line["loss"]):
            raise UserError(f"the loss is not finite at step {step + 1}; lower --learning-rate")
        if self.anchor:  # before clipping, which must shrink both terms alike or it would change λ
            line["anchor"] = self.anchor.add_gradient(
                accelerator.scaler.get_scale() if accelerator.scaler else 1
            )
        accelerator.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
        for group in self.optimizer.param_groups:
            group["lr"] = line["learning_rate"] = schedule.rate_at(step)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return {**line, "seconds": round(time.perf_counter() - started, 3)}

    def _check_length(self, tokens: int) -> None:
        if (window := context_window(self.spread.model)) and tokens > window:
            raise UserError(
                f"a training sequence has {tokens} tokens and the model takes {window}; shorten it"
            )

    def _figures(self, evaluate: Evaluate | None) -> Record:
        if not evaluate:
            return {}
        model = self.spread.whole()
        if not self.accelerator.is_main_process:
            return {}
        # A copy as `score` would load it: weights in the lower precision, and buffers as they are.
        dtype = DTYPES[self.schedule.dtype]
        kept = {id(p) for p in self.parameters if self.schedule.lora}  # PEFT keeps an adapter in fp32
        cast = {
            id(p): torch.nn.Parameter(p.detach().to(p.dtype if id(p) in kept else dtype), False)
            for p in model.parameters()
        }
        return evaluate(copy.deepcopy(model, cast).to(self.accelerator.device).eval(), self.tokenizer)
