from typing import Annotated

from typer import Argument, Option

from .options import Revision
from .output import emit


def command(
    models: Annotated[list[str] | None, Argument(help="Hub ids of language models or embedders.")] = None,
    model: Annotated[list[str] | None, Option(envvar="ICL_MODEL", help="The same, as an option.")] = None,
    revision: Revision = None,
    instructor: Annotated[
        bool, Option("--instructor", help="Also the Instructor retriever's model.")
    ] = False,
    helpers: Annotated[bool, Option(help="Also what BM25, SBERT and the word attacks load.")] = True,
) -> None:
    """Download models, so that everything runs with HF_HUB_OFFLINE=1."""
    from icltools.cluster.fetch import HELPERS, fetch
    from icltools.retrieval.bm25 import tokenizer
    from icltools.retrieval.dense import INSTRUCTOR

    if helpers:
        tokenizer()
    wanted = dict.fromkeys([*HELPERS * helpers, *[INSTRUCTOR] * instructor]) | dict.fromkeys(
        [*(models or ()), *(model or ())], revision
    )
    emit({"model": name, "path": str(fetch(name, own))} for name, own in wanted.items())
