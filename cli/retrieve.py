from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Device, Extra, Files, KeepGoing, Seed, Values, plugin_options, records_of, shared
from .output import emit


def method_options(
    order: Annotated[str | None, Option(help="similar-last (the default), similar-first or random.")] = None,
    embedder: Annotated[str | None, Option(help="A sentence-transformers model or folder.")] = None,
    pool_prompt: Annotated[str | None, Option(help="dense: text before each row of the pool.")] = None,
    query_prompt: Annotated[str | None, Option(help="dense: text before each query.")] = None,
    alpha: Annotated[float | None, Option(min=0, max=1, help="knn: the vote's weight. Default: 0.2.")] = None,
    neighbours: Annotated[int | None, Option(min=1, help="knn: anchors that vote. Default: half.")] = None,
) -> None:
    """Those that only some methods take."""


@shared(options=method_options)
def command(
    options: Values,
    pool: Annotated[Path, Option(help="The records that demos are taken from.")],
    files: Files = None,
    method: Annotated[
        str, Option(help="random, bm25, sbert, instructor, dense, knn or FILE.py:NAME.")
    ] = "bm25",
    shots: Annotated[int | None, Option(min=0, help="Demos in all. Default: 8.")] = None,
    shots_per_class: Annotated[int | None, Option(min=0, help="Demos of each class.")] = None,
    family_rule: Annotated[bool, Option(help="At most one of a row and its variants in a prompt.")] = True,
    seed: Seed = None,
    device: Device = None,
    keep_going: KeepGoing = False,
    extra: Extra = None,
) -> None:
    """Give each record its demos."""
    from icltools.stages.retrieve import retrieve

    emit(
        retrieve(
            records_of(files),
            pool=pool,
            method=method,
            shots=shots,
            shots_per_class=shots_per_class,
            family_rule=family_rule,
            seed=seed,
            device=device,
            keep_going=keep_going,
            **options | plugin_options(extra),
        )
    )
