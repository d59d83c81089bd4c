"""Downloads models into the Hugging Face cache, for machines that are offline."""

from pathlib import Path

from huggingface_hub import snapshot_download

from icltools.attacks.masked_lm import BERT
from icltools.models.embedder import MINILM
from icltools.models.loading import explained

HELPERS = (MINILM, BERT)
"""What the built-in recipes and retrievers load, Instructor aside."""

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.py"]
OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*", "original/*", "consolidated*"]


def fetch(model: str, revision: str | None = None) -> Path:
    """The model's folder in the cache. Its weights come in one format only."""
    if Path(model).is_dir():
        return Path(model)
    with explained(model):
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
