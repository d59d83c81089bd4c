"""Downloads models into the Hugging Face cache, for machines that are offline."""

from typing import Annotated

from icltools.attacks.constraints.entailment import NLI
from icltools.attacks.transformations.masked_lm import BERT
from icltools.backends.embedder import MINILM
from icltools.backends.fetching import download
from icltools.parts.declared import Option, command
from icltools.retrieval.dense import INSTRUCTOR
from icltools.retrieval.wordpieces import from_the_hub

HELPERS = (MINILM, BERT, NLI)
"""What the built-in recipes and retrievers load, Instructor aside."""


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
    return [{"model": name, "path": str(download(name, own))} for name, own in wanted.items()]
