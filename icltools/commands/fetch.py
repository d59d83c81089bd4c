"""Downloads models into the Hugging Face cache, for machines that are offline."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.errors import EntryNotFoundError

from icltools.attacks.constraints.entailment import NLI
from icltools.attacks.transformations.masked_lm import BERT
from icltools.backends.embedder import MINILM
from icltools.backends.local.loading import explained
from icltools.parts.declared import Option, command
from icltools.retrieval.dense import INSTRUCTOR
from icltools.retrieval.wordpieces import from_the_hub

HELPERS = (MINILM, BERT, NLI)
"""What the built-in recipes and retrievers load, Instructor aside."""

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.py"]
OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*", "original/*", "consolidated*"]


@command()
def fetch(
    *models: str,
    revision: Annotated[str | None, Option("A hub model's branch, tag or commit.")] = None,
    instructor: Annotated[bool, Option("Also the Instructor retriever's model.")] = False,
    helpers: Annotated[bool, Option("Also what BM25, SBERT and the word attacks load.")] = True,
) -> list[dict[str, str]]:
    """Each `model`, with its `path` in the cache."""
    if helpers:
        from_the_hub()
    extras = list(HELPERS) if helpers else []
    if instructor:
        extras.append(INSTRUCTOR)
    wanted = dict.fromkeys(extras) | dict.fromkeys(models, revision)
    return [{"model": name, "path": str(_download(name, own))} for name, own in wanted.items()]


def _download(model: str, revision: str | None) -> Path:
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
