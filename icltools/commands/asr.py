"""`asr` for a notebook."""

from collections.abc import Sequence

import pandas

from icltools.commands.summarize import summarize
from icltools.core.catalog import Plugins
from icltools.core.jsonl import Records
from icltools.results.columns import log_warnings
from icltools.results.pivot import Pivot
from icltools.results.report.tables import as_frame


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
    plugin: Plugins = None,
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
        plugin=plugin,
    )
    log_warnings(summaries)
    if pivot:
        return pandas.DataFrame(
            Pivot.of(summaries, pivot.split(",") if isinstance(pivot, str) else pivot).figures()
        )
    return as_frame(summaries)
