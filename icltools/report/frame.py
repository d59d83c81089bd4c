"""`asr` for a notebook."""

from collections.abc import Sequence

import pandas

from icltools.metrics.summary import summarize
from icltools.records.sources import Records
from icltools.report.columns import log_warnings
from icltools.report.tables import flat_rows


def asr(
    records: Records,
    *,
    by: Sequence[str] = (),
    over: Sequence[str] = (),
    baseline: str | None = None,
    keep_going: bool = False,
) -> pandas.DataFrame:
    """The table of `icl asr --format csv`. Seeds are averaged, and warnings go to the logger `icl`."""
    over = ["seed", over] if isinstance(over, str) else ["seed", *over]
    summaries = summarize(records, by=by, over=over, baseline=baseline, keep_going=keep_going)
    log_warnings(summaries)
    return pandas.DataFrame(flat_rows(summaries))
