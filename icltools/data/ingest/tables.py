"""From a user's tables to their task and its records. Where no task is given, the tables show it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from os import PathLike
from typing import Any

from icltools.core.errors import UserError
from icltools.core.jsonl import Record
from icltools.data.answers import Structured
from icltools.data.answers.judged import keys_for_judge
from icltools.data.ingest.formats import rereadable
from icltools.data.ingest.inference import INFERRED, check_header, columns_for, looks_like_header, task_for
from icltools.data.ingest.reader import TableReader
from icltools.data.ingest.sources import rows_of, staged
from icltools.data.ingest.table import Cells, TableFormat, TableRow
from icltools.data.ingest.thinning import Thinning
from icltools.data.tasks.catalog import load_task, with_keys
from icltools.data.tasks.task import Task
from icltools.data.text import plain


def read_tables(
    groups: Sequence[Sequence[Any]],
    task: Any,
    layout: TableFormat,
    thinning: Thinning | None = None,
    takes_any: bool = False,
) -> tuple[Task, list[list[Record]]]:
    """The records of each group of tables. Only the last group is thinned."""
    thinnings = [*[None] * (len(groups) - 1), thinning]
    if task is None or (isinstance(task, Mapping) and task.get("name") == INFERRED):
        groups = [[readable_twice(table) for table in group] for group in groups]
        tables = [(table, own) for group, own in zip(groups, thinnings, strict=True) for table in group]
        task, layout = _inferred(tables, task, layout, takes_any)
    task = _with_options(load_task(task), layout)
    readers = [TableReader(task, layout) for _ in groups]
    for reader, group, own in zip(readers, groups, thinnings, strict=True):
        for table in group:
            rows, names = rows_of(table, layout, reader.columns.is_header, str(reader.columns))
            reader.add(own(rows, reader.columns.label_in) if own else rows, names)
    if isinstance(task.kind, Structured) and (records := [each for one in readers for each in one.records]):
        task = with_keys(task, **task.kind.learnt_from(list(map(task.row, records))))
    return task, [staged(reader, task) for reader in readers]


def first_look(
    table: Any, layout: TableFormat, thinning: Thinning | None, has_labels: bool = True
) -> list[TableRow]:
    """A table's rows, before it is known which columns count."""
    rows = _rows_under_any_header(table, layout, has_labels)
    return thinning(rows, None) if thinning else list(rows)


def _rows_under_any_header(table: Any, layout: TableFormat, has_labels: bool = True) -> Iterable[TableRow]:
    named = layout.column_names or {}
    wanted = " and ".join(f"`{name}`" for name in named.values()) or "two columns or more"
    is_header = partial(looks_like_header, named, 2 if has_labels else 1)
    return rows_of(table, replace(layout, is_first_look=True), is_header, wanted)[0]


def _cell_named(column: str) -> Callable[[Cells], Any]:
    is_wanted = cache(lambda name: plain(name) == plain(column))
    return lambda cells: next((value for name, value in cells if is_wanted(name)), None)


def readable_twice(table: Any) -> Any:
    if isinstance(table, str | PathLike):
        return rereadable(table)
    return list(table) if isinstance(table, Iterator) else table


def _inferred(
    tables: Sequence[tuple[Any, Thinning | None]], task: Any, layout: TableFormat, takes_any: bool
) -> tuple[Any, TableFormat]:
    looks = [first_look(table, layout, thinning) for table, thinning in tables]
    columns = columns_for([row for rows in looks for row in rows], layout)
    if not (layout.column_names or layout.columns):
        for rows in looks:
            check_header(rows, columns)
    named = replace(layout, column_names=columns)
    if task is None:
        for place, (table, thinning) in enumerate(tables):
            if thinning and len(looks[place]) == thinning.size:  # it may lack a rare class
                looks[place] = thinning(_rows_under_any_header(table, layout), _cell_named(columns["label"]))
        task = task_for([row for rows in looks for row in rows], named, takes_any)
    return task, named


def _with_options(task: Task, layout: TableFormat) -> Task:
    if layout.judge and layout.compare:
        raise UserError("give --judge or --compare, not both")
    if (layout.judge or layout.compare) and not isinstance(task.kind, Structured):
        raise UserError(
            'with --judge, leave out --task, or give it answer = "any"'
            if layout.judge
            else "--compare is for labels in JSON; for a part of the reply, give --reply"
        )
    if layout.judge:
        return with_keys(task, "tags", **keys_for_judge(layout.judge))
    return with_keys(task, compare=list(layout.compare)) if layout.compare else task
