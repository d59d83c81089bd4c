"""The training loop. It runs alone or under `accelerate launch`."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from accelerate import Accelerator

from icltools.backends.local.engine import is_out_of_memory
from icltools.backends.local.loading import (
    DTYPES,
    Checkpoint,
    commit_of,
    context_window,
    load_tokenizer,
    resolve_device,
    resolve_dtype,
)
from icltools.backends.naming import content_name, training_facts
from icltools.errors import UserError
from icltools.files import sole_writer
from icltools.hashing import seeded
from icltools.records.jsonl import Record
from icltools.training.folder import Folder
from icltools.training.objectives import Anchor, Loss
from icltools.training.samples import Samples
from icltools.training.schedule import Run, Schedule
from icltools.training.start import trainable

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


def source_of(run: Run) -> Checkpoint:
    return Checkpoint(run.model, run.revision, "fp32", "cpu", trust_remote_code=run.trust_remote_code)


def train(objective: Objective, schedule: Schedule, run: Run, evaluate: Evaluate | None) -> Iterator[Record]:
    """Trains, and yields the log in the main process. A resumed run yields the earlier steps' lines again."""
    device = resolve_device(run.device)
    if ":" in device:
        raise UserError("training takes --device cuda; choose GPUs with CUDA_VISIBLE_DEVICES")
    schedule = replace(schedule, dtype=resolve_dtype(schedule.dtype, device))
    precision = "no" if schedule.dtype == "fp32" else schedule.dtype
    accelerator = Accelerator(cpu=device == "cpu", mixed_precision=precision)
    if accelerator.distributed_type in ("FSDP", "DEEPSPEED"):
        raise UserError("training can't shard a model over processes; launch without that, and give --lora")
    facts = {
        **objective.facts,
        "model": content_name(run.model),
        "revision": commit_of(run.model, run.revision),
        **{name: value for name, value in asdict(schedule).items() if value is not None},
        "processes": accelerator.num_processes,
        "parent": training_facts(run.model),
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
                "out of memory in training; give --lora 16 or --gradient-checkpointing, "
                "or a smaller --batch-size with --accumulate"
            ) from None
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
        self.model = trainable(self.source, schedule.lora, schedule.seed).to(accelerator.device).train()
        self.parameters = [each for each in self.model.parameters() if each.requires_grad]
        if run.gradient_checkpointing:
            self.model.gradient_checkpointing_enable({"use_reentrant": False})
        weight = objective.anchor_weight
        self.anchor = Anchor(self.parameters, weight) if weight else None
        optimizer = torch.optim.AdamW(self.parameters, weight_decay=0.0, fused=True)
        self.wrapped, self.optimizer = accelerator.prepare(self.model, optimizer)
        # Autocast is entered by hand, so that the model itself can be copied and checked in full precision.
        accelerator.unwrap_model(self.wrapped, keep_fp32_wrapper=False)

    def lines(self, evaluate: Evaluate | None) -> Iterator[Record]:
        main, steps = self.accelerator.is_main_process, self.schedule.steps
        log = self._restore() or [{"step": 0, "training": self.folder.facts, **self._figures(evaluate)}]
        yield from list(log)
        for step in range(len(log), steps + 1):
            line = {"step": step, **self._step(step - 1)}
            if step % self.run.eval_every == 0 or step == steps:
                line |= self._figures(evaluate)
            log.append(line)
            if main and step % self.run.save_every == 0 and step < steps:
                state = {"model": self._trained(), "optimizer": self.optimizer.state_dict()}
                self.folder.checkpoint({**state, "log": log})
            yield line
        if main:
            self.folder.finish(self.model, self.tokenizer, log, self.source)
        self.accelerator.wait_for_everyone()

    def _trained(self) -> dict[str, Any]:
        frozen = {
            name
            for name, each in self.model.named_parameters(remove_duplicate=False)
            if not each.requires_grad
        }
        return {name: value for name, value in self.model.state_dict().items() if name not in frozen}

    def _restore(self) -> list[Record] | None:
        if not (state := self.folder.resume()):
            return None
        self.model.load_state_dict(state["model"], strict=not self.schedule.lora)
        self.optimizer.load_state_dict(state["optimizer"])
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
                    loss = self.objective.loss(self.wrapped, batch) / schedule.accumulate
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
        if (window := context_window(self.model)) and tokens > window:
            raise UserError(
                f"a training sequence has {tokens} tokens and the model takes {window}; shorten it"
            )

    def _figures(self, evaluate: Evaluate | None) -> Record:
        if not evaluate or not self.accelerator.is_main_process:
            return {}
        # A copy as `score` would load it: weights in the lower precision, and buffers as they are.
        dtype = DTYPES[self.schedule.dtype]
        kept = {id(p) for p in self.parameters if self.schedule.lora}  # PEFT keeps an adapter in fp32
        cast = {
            id(p): torch.nn.Parameter(p.detach().to(p.dtype if id(p) in kept else dtype), False)
            for p in self.model.parameters()
        }
        return evaluate(copy.deepcopy(self.model, cast).eval(), self.tokenizer)
