"""`asr`: records in, one object of figures for each group out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any

from icltools.basics.errors import UserError
from icltools.metrics.groups import collect, merge
from icltools.metrics.settings import matches
from icltools.metrics.summary import add_budgets, check_averaged, summarize_groups
from icltools.metrics.worst import worst_of
from icltools.parts.declared import Option, command
from icltools.records.jsonl import Record
from icltools.records.sources import Records
from icltools.records.stop import is_stop, stop_cause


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
) -> list[Record]:
    """Groups by every setting but those `over`, which are averaged, and also by the keys `by`."""
    stops: list[str] = []
    if not (tallies := collect(_without_stops(records, stops) if keep_going else records, by)):
        raise UserError(
            "no records came in; check the stages before this one. "
            "In Python, an iterator can be read only once"
        )
    for name in over:
        if name not in ("seed", "template") and not any(
            matches(k, name) for t in tallies for k in t.settings
        ):
            raise UserError(f"--over {name}: no such setting; there are {', '.join(tallies[0].settings)}")
    groups = merge(worst_of(tallies, worst) if worst else tallies, over, by)
    for name in over:
        check_averaged(name, groups, by)
    summaries = summarize_groups(groups, by, baseline)
    for group, summary in zip(groups, summaries, strict=True):
        if budgets and group.kind:
            add_budgets(summary, group, sorted(set(budgets)))
        if margin and group.task.kind.metric == "accuracy":
            needs = (group.asr() if group.kind else group.accuracy()).needs(margin) or (None, None)
            summary["needs"] = {"margin": margin, "records": needs[0], "draws": needs[1]}
        summary["warnings"] += [f"{cause}, so records may be missing" for cause in stops]
    return summaries


def _without_stops(lines: Iterable[Mapping[str, Any]], causes: list[str]) -> Iterator[Mapping[str, Any]]:
    for line in lines:
        if is_stop(line):
            causes.append(stop_cause(line))
        else:
            yield line
