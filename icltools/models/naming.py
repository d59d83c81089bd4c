"""How the setup names a model. Nothing here imports torch."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from icltools.core.errors import UserError
from icltools.core.hashing import digest, digest_file
from icltools.core.jsonl import parse
from icltools.core.options import Options

LOCAL, IN_MEMORY = "sha256:", "python:"
MODEL_FILES = {".safetensors", ".bin", ".json", ".model", ".txt", ".jinja", ".py"}
TRAINING_FILE = "icl_training.json"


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


def recorded_model(name: str | None, path: str | None) -> str | None:
    """What to load for a model that an earlier stage named."""
    if name and name.startswith(IN_MEMORY):
        raise UserError("the last stage's model was an object in Python; give the model again")
    if not name or not name.startswith(LOCAL):
        return name
    if not path or content_name(path) != name:
        raise UserError(f"the model folder {path} has moved or changed since the last stage; give --model")
    return path


@lru_cache(maxsize=256)
def _digest(path: Path, modified: int) -> str:
    return digest_file(path)


def training_facts(model: str) -> dict[str, Any] | None:
    """How icl trained the model in a folder, if it did."""
    path = Path(model) / TRAINING_FILE
    return parse(path.read_bytes(), str(path)) if path.is_file() else None


def helper_commit(options: Options, setting: str, model: str) -> str | None:
    """The commit of a hub model that a part loads, which the setup then names."""
    from icltools.models.local.loading import commit_of

    commit = options.load(commit_of, model)
    options.note(**{setting: f"{model}@{commit}"})
    return commit
