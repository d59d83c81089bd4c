"""Sentence embeddings, for dense retrieval and for the attacks' similarity constraint."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


class Embedder:
    def __init__(
        self, name: str, commit: str | None, device: str | None, dtype: str, pool_prompt: bool = True
    ) -> None:
        from sentence_transformers import SentenceTransformer

        from icltools.models.local.loading import DTYPES, explained, resolve_device

        logging.getLogger("sentence_transformers").setLevel(logging.ERROR)
        with explained(name):
            self.model = SentenceTransformer(name, revision=commit, device=resolve_device(device))
        self.model.to(DTYPES[dtype])
        self.window: int = self.model.max_seq_length
        if not pool_prompt:
            self.model.set_pooling_include_prompt(False)

    def __call__(self, texts: Sequence[str], prompt: str = "") -> np.ndarray:
        """Unit vectors, one row a text."""
        vectors = self.model.encode(
            list(texts), prompt=prompt, batch_size=64, show_progress_bar=False, convert_to_tensor=True
        )
        vectors = vectors.float().cpu().numpy()
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)

    def count_truncated(self, texts: Sequence[str], prompt: str = "") -> int:
        limit = self.window
        # No token is shorter than a byte, so short texts need no tokenising.
        long = [prompt + text for text in texts if len((prompt + text).encode()) + 4 > limit]
        encoded = self.model.tokenizer(long)["input_ids"] if long else []
        return len([tokens for tokens in encoded if len(tokens) > limit])


class MiniLM:
    """The mean of all-MiniLM-L6-v2's states, without the slow import of sentence-transformers."""

    window = 256

    def __init__(self, commit: str | None, device: str | None, dtype: str) -> None:
        import transformers

        from icltools.models.local.loading import DTYPES, explained, resolve_device

        with explained(MINILM):
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM, revision=commit)
            model = transformers.AutoModel.from_pretrained(MINILM, revision=commit, dtype=DTYPES[dtype])
        self.model = model.to(resolve_device(device)).eval().requires_grad_(False)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors, one row a text."""
        vectors = np.empty((len(texts), self.model.config.hidden_size), np.float32)
        order = sorted(range(len(texts)), key=lambda i: len(texts[i]))  # so that little is padding
        for places in (order[start : start + 16] for start in range(0, len(order), 16)):
            some = [texts[i].strip() for i in places]
            batch = self.tokenizer(
                some, padding=True, truncation=True, max_length=self.window, return_tensors="pt"
            )
            states = self.model(**batch.to(self.model.device)).last_hidden_state.float()
            vectors[places] = (states * batch["attention_mask"][..., None]).sum(1).cpu().numpy()
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)

    def token_starts(self, text: str) -> list[int]:
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        return [start for start, _ in encoded["offset_mapping"]]


def full_name(name: str) -> str:
    """sentence-transformers takes a name with no owner for one of its own, BERT's and the like aside."""
    if "/" in name or Path(name).is_dir():
        return name
    from sentence_transformers.util.misc import ORIGINAL_TRANSFORMER_MODELS

    return name if name.lower() in ORIGINAL_TRANSFORMER_MODELS else f"sentence-transformers/{name}"


def default_prompt(name: str, commit: str | None) -> str:
    """What the model puts in front of a text, unless it is given another prompt."""
    from transformers.utils import cached_file

    path = cached_file(
        name,
        "config_sentence_transformers.json",
        revision=commit,
        _raise_exceptions_for_missing_entries=False,
    )
    config = json.loads(Path(path).read_bytes()) if path else {}
    return config.get("prompts", {}).get(config.get("default_prompt_name")) or ""
