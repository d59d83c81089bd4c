"""`asr` for a notebook."""

import math
from collections.abc import Sequence

import pandas

from icltools.commands.summarize import summarize
from icltools.metrics.columns import log_warnings
from icltools.metrics.pivot import Pivot
from icltools.records.sources import Records
from icltools.report.tables import flat_rows


def asr(
    records: Records,
    *,
    by: Sequence[str] = (),
    over: Sequence[str] = (),
    baseline: str | None = None,
    worst: str | None = None,
    budgets: Sequence[int] = (),
    margin: float | None = None,
    pivot: Sequence[str] | str = (),
    keep_going: bool = False,
) -> pandas.DataFrame:
    """The table of `icl asr --format csv`. Seeds are averaged, and warnings go to the logger `icl`."""
    over = ["seed", over] if isinstance(over, str) else ["seed", *over]
    summaries = summarize(
        records,
        by=by,
        over=over,
        baseline=baseline,
        worst=worst,
        budgets=budgets,
        margin=margin,
        keep_going=keep_going,
    )
    log_warnings(summaries)
    if pivot:
        return pandas.DataFrame(
            Pivot.of(summaries, pivot.split(",") if isinstance(pivot, str) else pivot).figures()
        )
    rows = flat_rows(summaries)
    settings = list(rows[0])[: len(summaries[0]["group"])]
    frame = pandas.DataFrame(
        [
            {key: math.nan if row[key] is None and key not in settings else row[key] for key in row}
            for row in rows
        ]
    )
    main = [
        key for key in (*settings, "n", "clean_accuracy", "asr", "asr_ci.low", "asr_ci.high") if key in frame
    ]
    return frame[[*main, *(key for key in frame if key not in main)]]
