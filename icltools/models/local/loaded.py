"""A `transformers` model that the caller has loaded already."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from icltools.core.errors import UserError
from icltools.core.hashing import digest
from icltools.core.traits import declares
from icltools.models.base import Source
from icltools.models.local.source import EngineOptions
from icltools.models.naming import IN_MEMORY


@dataclass(frozen=True, eq=False)
class Loaded:
    model: Any
    tokenizer: Any


class LoadedOptions(EngineOptions):
    @classmethod
    def accepts(cls, given: Mapping[str, Any]) -> bool:
        return isinstance(given["model"], Loaded)

    @classmethod
    def inherited(cls, last: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        return {**super().inherited(last, given), "dtype": None}


@declares(gives=["weights"])
def source(options: LoadedOptions) -> Source:
    """In Python: a transformers model that is already loaded, through load_model."""
    from icltools.models.local.loading import resolve_dtype

    loaded: Any = options.model
    model, device = (
        getattr(loaded.model, "get_base_model", lambda: loaded.model)().eval(),
        str(loaded.model.device),
    )
    if any(parameter.is_meta for parameter in model.parameters()):
        raise UserError(
            "part of this model is offloaded, so its weights can't be named; give its name or folder"
        )
    dtype = resolve_dtype(model.dtype, device)
    if options.dtype != "auto" and resolve_dtype(options.dtype, device) != dtype:
        raise UserError(f"the model is in {dtype}; convert it yourself, or leave dtype out")
    if getattr(model.config, "attn_logit_softcapping", None):
        model.set_attn_implementation("eager")
    # Training between two calls counts up these versions, which gives the model a new name and cache.
    state = (
        loaded,
        tuple(
            (weight._version, weight.data_ptr()) for weight in model.parameters() if not weight.is_inference()
        ),
    )
    name = IN_MEMORY + options.keeper.keep(state, lambda: _content(loaded))
    run = {"model": model.name_or_path or type(model).__name__, "device": device, "training": None}
    return Source(
        lambda: options.language_model(state, lambda: (model, loaded.tokenizer)),
        {"model": name, "dtype": dtype},
        run,
        options.screens(model.config.model_type),
    )


def _content(loaded: Loaded) -> str:
    import torch

    weights = hashlib.sha256()
    for tensor in loaded.model.state_dict().values():
        weights.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
    words = loaded.tokenizer.get_vocab(), loaded.tokenizer.chat_template
    return digest(weights.hexdigest(), loaded.model.config.to_json_string(), words)
