"""Embeddings cached by text, so that a changed pool costs only its new rows.

Each batch of new texts becomes one file that is never changed, so workers can share the folder without locks.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from icltools.basics.files import DAMAGED, atomic
from icltools.basics.hashing import digest, digest_all


class VectorStore:
    def __init__(self, folder: Path, embed: Callable[[Sequence[str]], np.ndarray]) -> None:
        self._folder, self._embed = folder, embed
        self._known: dict[str, np.ndarray] = {}

    def get(self, texts: Sequence[str], *, persist: bool) -> np.ndarray:
        missing = {digest(text): text for text in texts if text not in self._known}
        for path in sorted(self._folder.glob("*.npz")) if missing else ():
            with suppress(*DAMAGED), np.load(path) as shard:
                found = [(i, key) for i, key in enumerate(shard["keys"].tolist()) if key in missing]
                if found:
                    vectors = shard["vectors"]
                    self._known.update({missing.pop(key): vectors[i] for i, key in found})
        if missing:
            vectors = self._embed(list(missing.values()))
            self._known.update(zip(missing.values(), vectors, strict=True))
            if persist:
                with atomic(self._folder / f"{digest_all(missing)}.npz") as file:
                    np.savez(file, keys=np.array(list(missing)), vectors=vectors)
        return np.stack([self._known[text] for text in texts])
