"""The demos of kNN-ICL. The prediction itself is in `icltools.system.predict.knn`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from icltools.core.declared import Option
from icltools.core.errors import UserError
from icltools.core.traits import declares
from icltools.data.row import Row
from icltools.data.tasks.pool import Pool
from icltools.system.retrieval import random
from icltools.system.retrieval.selection import Method, Selector, Shots


class KnnOptions(random.RandomOptions):
    alpha: Annotated[float, Option("The weight of the anchors' vote.", ge=0, le=1)] = 0.2
    neighbours: Annotated[int | None, Option("Anchors that vote. Default: half.", ge=1)] = None


@declares(gives=["anchors", "fixed demos"])
def retriever(options: KnnOptions) -> Method:
    """kNN-ICL: a random draw, of which one demo a class is in the prompt and the rest are anchors."""
    draw = random.retriever(options)

    def method(pool: Pool, shots: Shots) -> Selector:
        pool.task.require_classes("kNN-ICL")
        if shots.count <= (1 if shots.per_class else len(pool.task.classes)):
            raise UserError("kNN-ICL would have no anchors; give it more shots than the task has classes")
        select = draw(pool, shots)
        return lambda queries: [_with_anchors(demos) for demos in select(queries)]

    return method


def _with_anchors(demos: Sequence[Row]) -> tuple[Row, ...]:
    shown: dict[str, Row] = {}
    for demo in demos:
        shown.setdefault(demo.label, demo)
    return (*shown.values(), *(replace(demo, anchor=True) for demo in demos if shown[demo.label] is not demo))
