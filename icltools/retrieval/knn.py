"""The demos of kNN-ICL. The prediction itself is in `icltools.predict.knn`."""

from collections.abc import Sequence
from dataclasses import replace

from icltools.errors import UserError
from icltools.options import Options
from icltools.records.row import Row
from icltools.retrieval import random
from icltools.retrieval.selection import Method, Selector, Shots
from icltools.tasks.pool import Pool

ALPHA = 0.2


def retriever(options: Options) -> Method:
    """kNN-ICL: a random draw, of which one demo a class is in the prompt and the rest are anchors."""
    draw = random.retriever(options)
    options.get("alpha", ALPHA)
    options.get("neighbours")

    def method(pool: Pool, shots: Shots) -> Selector:
        classes = len(pool.task.classes)
        if not classes or shots.count <= (1 if shots.per_class else classes):
            raise UserError("kNN-ICL would have no anchors; give it more shots than the task has classes")
        select = draw(pool, shots)
        return lambda queries: [_with_anchors(demos) for demos in select(queries)]

    return method


def _with_anchors(demos: Sequence[Row]) -> tuple[Row, ...]:
    shown: dict[str, Row] = {}
    for demo in demos:
        shown.setdefault(demo.label, demo)
    return (*shown.values(), *(replace(demo, anchor=True) for demo in demos if shown[demo.label] is not demo))
