"""The terms of BM25: BERT's uncased wordpieces."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from icltools.basics.errors import UserError, first_line

WORDPIECES = "google-bert/bert-base-uncased"
WORDPIECES_COMMIT = "86b5e0934494bd15c9632b12f734a8a67f723594"
"""Fixed, so that the setup need not name it."""
TEXTS_AT_ONCE, MOST_REMEMBERED = 4096, 2**19


class Wordpieces:
    def __init__(self, path: Path) -> None:
        from tokenizers import Tokenizer

        self.path, self.tokenizer = path, Tokenizer.from_file(str(path))
        self.tokenizer.encode_special_tokens = True  # "[SEP]" in a row is text
        self.count = self.tokenizer.get_vocab_size()
        self._known: dict[str, list[int]] = {}

    def __call__(self, texts: Sequence[str]) -> list[list[int]]:
        terms = []
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            batch = list(texts[start : start + TEXTS_AT_ONCE])
            terms += [
                found.ids for found in self.tokenizer.encode_batch_fast(batch, add_special_tokens=False)
            ]
        return terms

    def remembered(self, texts: Sequence[str]) -> list[list[int]]:
        """For an attack on the pool, which has much the same rows indexed again and again."""
        if len(self._known) > MOST_REMEMBERED:
            self._known.clear()
        new = [text for text in texts if text not in self._known]
        self._known.update(zip(new, self(new), strict=True))
        return [self._known[text] for text in texts]


@cache
def from_the_hub() -> Wordpieces:
    from huggingface_hub import hf_hub_download

    try:
        return Wordpieces(Path(hf_hub_download(WORDPIECES, "tokenizer.json", revision=WORDPIECES_COMMIT)))
    except OSError as error:
        raise UserError(
            f"cannot load the tokenizer of {WORDPIECES} ({first_line(error)}); run `icl fetch` when online"
        ) from error
