"""Loading Hugging Face models onto a device, with clear messages when that fails."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors import SafetensorError

from icltools.core.errors import UserError, choose, first_line, missing_extra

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
    counts = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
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
    except ImportError as error:
        raise UserError(f"the model {model} needs a library that is missing ({first_line(error)})") from error
    except (OSError, ValueError, SafetensorError) as error:
        if "access a gated repo" in str(error) or "Cannot access gated repo" in str(error):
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
    return bool(config_of(model, revision).get("attn_logit_softcapping"))


def config_of(model: str, revision: str | None) -> dict[str, Any]:
    path = Path(model, "config.json") if Path(model).is_dir() else _config_file(model, revision)
    with explained(model):
        return json.loads(path.read_bytes()) if path.exists() else {}


def load_tokenizer(settings: Checkpoint) -> Any:
    if (base := base_of(settings.model)) and not Path(settings.model, "tokenizer_config.json").exists():
        settings = replace(settings, model=base[0], revision=base[1])
    with explained(settings.model):
        return transformers.AutoTokenizer.from_pretrained(settings.model, **_source(settings))


def base_of(model: str) -> tuple[str, str | None] | None:
    """For a folder with a PEFT adapter alone: the model that it adapts, and that one's commit."""
    if not (path := Path(model, "adapter_config.json")).is_file() or Path(model, "config.json").exists():
        return None
    with explained(model):
        config = json.loads(path.read_bytes())
    if not (base := config.get("base_model_name_or_path")):
        raise UserError(f"{path} names no model to adapt; fill in `base_model_name_or_path`")
    return base, commit_of(base, config.get("revision"))


def load_adapted(settings: Checkpoint, *, trainable: bool = False) -> Any:
    """As PEFT's own model. The adapter is not merged, since below fp32 that would round much of it away."""
    if not find_spec("peft"):
        raise missing_extra(f"the adapter {settings.model}", "lora")
    import peft

    base, commit = base_of(settings.model) or ("", None)
    model = load_weights(replace(settings, model=base, revision=commit))
    with explained(settings.model), warnings.catch_warnings():
        warnings.filterwarnings("error", "Found missing adapter keys")
        try:
            adapted = peft.PeftModel.from_pretrained(model, settings.model, is_trainable=trainable)
        except (RuntimeError, UserWarning) as error:
            raise UserError(
                f"the adapter {settings.model} does not fit {base} ({first_line(error)[:120]})"
            ) from None
    if adapted.active_peft_config.is_prompt_learning:
        raise UserError(
            f"{settings.model} is a learned prompt; only adapters of weights, such as LoRA, can be run"
        )
    return adapted


def load_weights(settings: Checkpoint) -> Any:
    if base_of(settings.model):
        return load_adapted(settings).get_base_model().eval()
    extra: dict[str, Any] = {}
    if (
        settings.device != "cpu" or settings.int8
    ):  # plain `cuda` lets accelerate spread a large model over all GPUs
        extra["device_map"] = "auto" if settings.device == "cuda" else settings.device
    if caps_attention(settings.model, settings.revision):
        extra["attn_implementation"] = "eager"
    if settings.int8:
        if not find_spec("bitsandbytes"):
            raise missing_extra("--int8", "int8")
        extra["quantization_config"] = transformers.BitsAndBytesConfig(load_in_8bit=True)
    with explained(settings.model):
        config = transformers.AutoConfig.from_pretrained(settings.model, **_source(settings))
        try:
            model, report = _model_class(config).from_pretrained(
                settings.model,
                dtype=DTYPES[settings.dtype],
                output_loading_info=True,
                **_source(settings),
                **extra,
            )
        except RuntimeError as error:
            if not (settings.int8 or getattr(config, "quantization_config", None)):
                raise
            raise UserError(
                f"cannot load {settings.model} quantised on {settings.device} ({first_line(error)})"
            ) from error
    if missing := sorted(report["missing_keys"]):
        raise UserError(
            f"{settings.model} lacks weights such as {missing[0]}; give a causal model or an encoder-decoder"
        )
    return model.eval()


def _model_class(config: Any) -> Any:
    """Some models, such as Mistral 3 and Qwen3-VL, come only in a form that reads images too."""
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    reads_images = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if reads_images and type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def load_both(settings: Checkpoint) -> tuple[Any, Any]:
    tokenizer = load_tokenizer(settings)  # first, since it fails sooner
    return load_weights(settings), tokenizer


def context_window(model: Any) -> int | None:
    config = model.config.get_text_config()
    return getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)


SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.py"]
OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*", "original/*", "consolidated*"]


def download(model: str, revision: str | None) -> Path:
    """The model's folder in the cache. Its weights come in one format only."""
    if Path(model).is_dir():
        return Path(model)
    with explained(model):
        with suppress(EntryNotFoundError):  # the commit that loading takes; a mirror may list another
            revision = Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
        for weights in ("*.safetensors", "*pytorch_model*.bin"):
            wanted = [*SMALL_FILES, weights]
            folder = Path(
                snapshot_download(
                    model, revision=revision, allow_patterns=wanted, ignore_patterns=OTHER_RUNTIMES
                )
            )
            if any(folder.glob(weights)):
                return folder
        raise OSError("it has no PyTorch weights")
