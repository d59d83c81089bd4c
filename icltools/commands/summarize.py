"""`asr`: records in, one object of figures for each group out."""

from collections.abc import Sequence
from typing import Annotated

from icltools.core.catalog import Plugins, allow_plugins
from icltools.core.declared import Option, command
from icltools.core.jsonl import Record, Records
from icltools.results.summary import summaries_of


@command()
def summarize(
    records: Records,
    *,
    by: Annotated[Sequence[str], Option("Also group by this: seed, label, meta.X.")] = (),
    over: Annotated[Sequence[str], Option("Also average over this setting.")] = ("seed",),
    baseline: Annotated[
        str | None, Option("KEY=VALUE: compare each group with the one that has this setting.")
    ] = None,
    worst: Annotated[
        str | None, Option("KEY: merge the runs that differ in it. An example is broken if any breaks it.")
    ] = None,
    budgets: Annotated[
        Sequence[int], Option("Also the ASR within so many queries, as in 10,50,250.", ge=1, commas=True)
    ] = (),
    margin: Annotated[
        float | None,
        Option(
            "Say how many records and draws would give an interval of ± this, as in 0.05.", ge=0.001, le=0.5
        ),
    ] = None,
    keep_going: Annotated[bool, Option("Give figures although an earlier stage stopped.")] = False,
    plugin: Plugins = None,
) -> list[Record]:
    """Groups by every setting but those `over`, which are averaged, and also by the keys `by`."""
    allow_plugins(plugin)
    return summaries_of(
        records,
        by,
        over,
        worst=worst,
        baseline=baseline,
        budgets=budgets,
        margin=margin,
        keep_going=keep_going,
    )
