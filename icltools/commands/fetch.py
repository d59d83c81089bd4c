"""Downloads models into the Hugging Face cache, for machines that are offline."""

from typing import Annotated

from icltools.attacks.constraints import NLI
from icltools.attacks.transformations.masked_lm import BERT
from icltools.core.declared import Option, command
from icltools.models.embedder import MINILM
from icltools.models.local.loading import download
from icltools.system.retrieval.bm25 import from_the_hub
from icltools.system.retrieval.dense import INSTRUCTOR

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
