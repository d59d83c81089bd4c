"""Loading Hugging Face models onto a device, with clear messages when that fails."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from icltools.errors import UserError, choose, first_line, missing_extra

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
SPELLINGS = {"float32": "fp32", "float": "fp32", "bfloat16": "bf16", "float16": "fp16", "half": "fp16"}

# On a CPU in bf16, torch keeps a kernel for each shape it meets, and the usual 1,024 take most of a gigabyte.
# It reads these limits when it makes its first.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
os.environ.setdefault("LRU_CACHE_CAPACITY", "128")


@dataclass(frozen=True)
class Checkpoint:
    model: str
    revision: str | None = None
    dtype: str = "fp32"
    device: str = "cpu"
    int8: bool = False
    trust_remote_code: bool = False


def resolve_device(name: str | None) -> str:
    name = name or os.environ.get("ICL_DEVICE") or "auto"
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if name == "auto":
        return next(kind for kind, count in counts.items() if count)
    kind, _, index = name.partition(":")
    if not (index or "0").isdigit() or int(index or 0) >= counts.get(kind, 0):
        found = ", ".join(kind for kind, count in counts.items() if count)
        raise UserError(f"this machine has no device {name!r}; give --device one of {found}")
    return name


def resolve_dtype(given: Any, device: str) -> str:
    if given not in (None, "auto"):
        name = str(given).removeprefix("torch.")
        choose("dtype", name := SPELLINGS.get(name, name), DTYPES)
        return name
    if device.startswith("cuda"):
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return "bf16" if native else "fp32"


@contextmanager
def explained(model: str) -> Iterator[None]:
    """Turn the many ways in which a model fails to load into one message."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        if "gated" in str(error).lower():
            remedy = "it is gated: accept its terms on its Hugging Face page, then run `hf auth login`"
        elif "trust_remote_code" in str(error):
            remedy = "it needs to run code of its own: read that code, then give --trust-remote-code"
        elif Path(model).is_dir():
            remedy = f"the folder holds no whole model of this kind ({first_line(error)})"
        elif os.environ.get("HF_HUB_OFFLINE", "0") != "0":
            remedy = f"it is not in the cache: run `icl fetch {model}` on a machine that is online"
        else:
            remedy = f"check its name, the network and your access ({first_line(error)})"
        raise UserError(f"cannot load the model {model}; {remedy}") from error


def _source(settings: Checkpoint) -> dict[str, Any]:
    return {"revision": settings.revision, "trust_remote_code": settings.trust_remote_code}


def _config_file(model: str, revision: str | None) -> Path:
    with explained(model):
        return Path(transformers.utils.cached_file(model, "config.json", revision=revision))


def commit_of(model: str, revision: str | None = None) -> str | None:
    """The commit that a hub model's revision stands for now; None for a folder."""
    return None if Path(model).is_dir() else _config_file(model, revision).parent.name


def caps_attention(model: str, revision: str | None) -> bool:
    """Whether it limits its attention scores, as Gemma 2 does. Torch's fused attention leaves that out."""
    path = Path(model, "config.json") if Path(model).is_dir() else _config_file(model, revision)
    with explained(model):
        return path.exists() and bool(json.loads(path.read_bytes()).get("attn_logit_softcapping"))


def load_tokenizer(settings: Checkpoint) -> Any:
    with explained(settings.model):
        return transformers.AutoTokenizer.from_pretrained(settings.model, **_source(settings))


def load_causal(settings: Checkpoint) -> Any:
    extra: dict[str, Any] = {}
    if settings.device != "cpu":  # plain `cuda` lets accelerate spread a large model over all GPUs
        extra["device_map"] = "auto" if settings.device == "cuda" else settings.device
    if caps_attention(settings.model, settings.revision):
        extra["attn_implementation"] = "eager"
    if settings.int8:
        if not find_spec("bitsandbytes"):
            raise missing_extra("--int8", "int8")
        extra["quantization_config"] = transformers.BitsAndBytesConfig(load_in_8bit=True)
    with explained(settings.model):
        model, report = transformers.AutoModelForCausalLM.from_pretrained(
            settings.model,
            dtype=DTYPES[settings.dtype],
            output_loading_info=True,
            **_source(settings),
            **extra,
        )
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"{settings.model} lacks weights such as {missing[0]}; give a causal language model")
    return model.eval()


def load_both(settings: Checkpoint) -> tuple[Any, Any]:
    tokenizer = load_tokenizer(settings)  # first, since it fails sooner
    return load_causal(settings), tokenizer


def context_window(model: Any) -> int | None:
    config = model.config.get_text_config()
    return getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
