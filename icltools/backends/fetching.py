"""Downloads a model into the Hugging Face cache."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError

from icltools.backends.local.loading import explained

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
