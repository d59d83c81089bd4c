"""Which model, run how. Nothing here imports torch."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from icltools.hashing import digest, digest_file
from icltools.records.jsonl import parse

LOCAL = "sha256:"
MODEL_FILES = {".safetensors", ".bin", ".json", ".model", ".txt", ".jinja", ".py"}
TRAINING_FILE = "icl_training.json"


@dataclass(frozen=True)
class ModelSettings:
    model: str
    revision: str | None = None
    dtype: str = "auto"
    device: str = "auto"
    engine: str = "auto"
    chat: bool = False
    system: str | None = None
    int8: bool = False
    trust_remote_code: bool = False
    batch_tokens: int | None = None
    cache_mb: int | None = None


def content_name(model: str) -> str:
    """A hub model's id, or a hash of the files in a model folder."""
    folder = Path(model)
    if not folder.is_dir():
        return model
    files = sorted(
        path
        for path in folder.glob(
            "**/*" if (folder / "modules.json").exists() else "*"
        )  # an embedder has subfolders
        if path.suffix in MODEL_FILES and path.name != TRAINING_FILE and path.is_file()
    )
    return LOCAL + digest(
        [(path.relative_to(folder).as_posix(), _digest(path, path.stat().st_mtime_ns)) for path in files]
    )


@lru_cache(maxsize=256)
def _digest(path: Path, modified: int) -> str:
    return digest_file(path)


def training_facts(model: str) -> dict[str, Any] | None:
    """How icl trained the model in a folder, if it did."""
    path = Path(model) / TRAINING_FILE
    return parse(path.read_bytes(), str(path)) if path.is_file() else None
