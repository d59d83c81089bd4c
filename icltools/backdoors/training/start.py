"""The model that training starts from: all of it in fp32, or frozen under a LoRA adapter."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from icltools.core.errors import UserError, missing_extra
from icltools.models.local.loading import Checkpoint, base_of, commit_of, load_adapted, load_weights

FOR_IMAGES = re.compile(r"(^|\.)(vision_tower|vision_model|visual|multi_modal_projector|audio_tower)\.")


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
    _freeze_unused(model)
    return model


def _freeze_unused(model: Any) -> None:
    """Text never reaches the layers for images. On several processes, a missing gradient is an error."""
    for name, parameter in model.named_parameters():
        if FOR_IMAGES.search(name):
            parameter.requires_grad_(False)


def _with_adapter(model: Any, source: Checkpoint, rank: int, seed: int) -> Any:
    if not find_spec("peft"):
        raise missing_extra("--lora", "lora")
    import peft

    torch.manual_seed(seed)
    # Llama 4's router is a linear layer by its class, but gives two tensors, which an adapter can't add to.
    routers = [name for name, layer in model.named_modules() if type(layer).__name__ == "Llama4Router"]
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        exclude_modules=routers or None,
    )
    adapted = peft.get_peft_model(model, config, revision=commit_of(source.model, source.revision))
    if Path(source.model).is_dir():
        config.base_model_name_or_path = str(Path(source.model).resolve())
    return adapted
