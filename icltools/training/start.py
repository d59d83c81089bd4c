"""The model that training starts from: all of it in fp32, or frozen under a LoRA adapter."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from icltools.backends.local.loading import Checkpoint, base_of, commit_of, load_adapted, load_weights
from icltools.errors import UserError, missing_extra


def trainable(source: Checkpoint, rank: int | None, seed: int) -> Any:
    if base_of(source.model):
        adapted = load_adapted(source, trainable=True)
        if rank and rank != getattr(adapted.active_peft_config, "r", None):
            raise UserError(
                f"{source.model} is an adapter of another rank; give its own, or leave out --lora"
            )
        model = adapted if rank else adapted.merge_and_unload().requires_grad_(True)
    else:
        model = load_weights(source)
        model = _with_adapter(model, source, rank, seed) if rank else model
    if model.config.is_encoder_decoder:
        raise UserError(f"{source.model} is an encoder-decoder; only causal models can be trained")
    return model


def _with_adapter(model: Any, source: Checkpoint, rank: int, seed: int) -> Any:
    if not find_spec("peft"):
        raise missing_extra("--lora", "lora")
    import peft

    torch.manual_seed(seed)
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    adapted = peft.get_peft_model(model, config, revision=commit_of(source.model, source.revision))
    if Path(source.model).is_dir():
        config.base_model_name_or_path = str(Path(source.model).resolve())
    return adapted
