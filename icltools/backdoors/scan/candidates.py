"""The queries and the words that a scan tries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from icltools.core.errors import UserError, located
from icltools.core.files import read_text
from icltools.core.jsonl import Records, place_of, until_a_stop
from icltools.data.records import setup_of
from icltools.data.tasks.example import Example
from icltools.models.base import Backend
from icltools.system.retrieval.bm25 import from_the_hub


@dataclass(frozen=True)
class Proposals:
    words: Sequence[str]
    """They are tried in groups, if there are many."""
    likely: Sequence[str] = ()
    """Each of these is tried alone."""
    pieces: Sequence[Sequence[str]] = ()
    """Rankings of tokens to join into words and phrases. One that begins a word has a space before it."""


def vocabulary(*models: Backend) -> list[str]:
    """The words of the first model that shows its tokenizer, else those of BERT's."""
    tokenizer = next(
        (model.tokenizer for model in models if model.engine and hasattr(model, "tokenizer")), None
    )
    pieces = (
        tokenizer.batch_decode([[i] for i in range(len(tokenizer))])
        if tokenizer
        else from_the_hub().tokenizer.get_vocab()
    )
    return sorted({word for piece in pieces if len(word := piece.strip()) > 1 and word.isalpha()})


def balanced_queries(records: Records, count: int) -> list[Mapping[str, Any]]:
    """The first records of each class, in turn."""
    ranked: list[tuple[int, int, Mapping[str, Any]]] = []
    seen: dict[str, int] = {}
    for number, record in enumerate(until_a_stop(records)):
        with located(place_of(record)):
            if "attack" in record or "error" in record:
                raise UserError("a scan takes clean records, as `icl retrieve` gives them")
            if ranked and (record.get("task"), setup_of(record)) != (
                ranked[0][2]["task"],
                setup_of(ranked[0][2]),
            ):
                raise UserError("a scan takes the records of one setup; scan each apart")
            label = Example.of(record).query.label
        seen[label] = seen.get(label, 0) + 1
        ranked = sorted([*ranked, (seen[label], number, record)])[:count]
    if not ranked:
        raise UserError("no records came in; give those of `icl retrieve`")
    return [record for _, _, record in ranked]


def words_in_file(path: Path) -> list[str]:
    if not (lines := sorted({line.strip() for line in read_text(path).splitlines()} - {""})):
        raise UserError(f"{path} is empty; --words needs a word or a phrase on each line")
    return lines
