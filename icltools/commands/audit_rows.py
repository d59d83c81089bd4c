"""The user's table, as the rows of an audit."""

import random
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from icltools.auditing.copies import copy_keys
from icltools.auditing.settings import AuditSettings
from icltools.basics.errors import UserError
from icltools.basics.files import scratch
from icltools.basics.hashing import digest
from icltools.commands.build_pool import build_pool
from icltools.ingest.formats import read_table
from icltools.ingest.headers import check_header
from icltools.ingest.hub import read_memory, read_parquet
from icltools.ingest.inference import (
    INFERRED,
    columns_for,
    looks_like_header,
    task_for,
    with_plain_conversation,
)
from icltools.ingest.table import Layout, TableRow
from icltools.metrics.outcome import key_of
from icltools.records.jsonl import STDIN, Record
from icltools.records.sources import as_file
from icltools.tasks.catalog import load_task, task_of

TABLES = (".csv", ".tsv", ".jsonl", ".json", ".xlsx", ".parquet")
READING: tuple[str, ...] = ("labels", "encoding", "sheet", "quotes", "format", "columns", "skip_rows")
READING += ("first_label", "label_as", "split_answers")
"""The options that an audit hands on to `build-pool`."""


@dataclass(frozen=True)
class Data:
    task: dict[str, Any]
    rows: list[Record]
    """In an order that the seed and the rows' content fix, so that the file's own order changes nothing."""
    train: list[Record] | None
    near_copies: list[Record]
    """The table's other rows, each the same or all but the same as one of these."""

    def split(self, most: int, needs_pool: bool, parts: int = 1) -> tuple[list[list[Record]], list[Record]]:
        """Parts of up to `most` rows to test on, and the pool. That gets at least half of a single table."""
        to_share = len(self.rows) // 2 if needs_pool and self.train is None else len(self.rows)
        size = min(most, to_share // parts)
        pool = self.rows[size * parts :] if self.train is None else self.train
        return [self.rows[part * size : (part + 1) * size] for part in range(parts)], pool


def read_data(settings: AuditSettings, guard_task: Mapping[str, Any] | None = None) -> Data:
    task, train, test = _from_the_hub(settings) if settings.hub else _from_tables(settings, guard_task)
    # Copies of a row count once, since they would narrow the intervals.
    by_content = {key_of(record): record for record in reversed(test)}
    shuffled = [
        by_content[key] for key in sorted(by_content, key=lambda key: digest(settings.seed, "audit", key))
    ]
    rows = [task_of(record).row(record) for record in shuffled]
    if len({row.label for row in rows}) < 2:
        raise UserError(
            "all rows have the same answer, so nothing can be told apart; add rows of another class"
        )
    distinct: dict[tuple[str, ...], Record] = {}
    near_copies = [record for record in test if by_content[key_of(record)] is not record]
    for key, record in zip(copy_keys(rows), shuffled, strict=True):
        if distinct.setdefault(key, record) is not record:
            near_copies.append(record)
    near_copies.sort(key=key_of)
    random.Random(settings.seed).shuffle(near_copies)
    return Data(dict(load_task(task).definition), list(distinct.values()), train, near_copies)


def _from_the_hub(settings: AuditSettings) -> tuple[Any, list[Record] | None, list[Record]]:
    if settings.task is None or settings.data is not None:
        raise UserError("--hub takes the data set that --task names; give --task, and no --data")
    read = partial(build_pool, task=settings.task, hub=True, labels=settings.labels)
    return settings.task, read(split="train"), read(split="test")


def _from_tables(
    settings: AuditSettings, guard_task: Mapping[str, Any] | None
) -> tuple[Any, list[Record] | None, list[Record]]:
    """The task, the training rows if they stand apart, and the rows to test on."""
    if settings.data is None:
        raise UserError(
            "give --data, a table of labelled rows; `icl audit --init` writes a config to start from"
        )
    train, test = _tables(settings.data)
    task, columns = guard_task or settings.task, dict(settings.column_names or {})
    if task is None or (guard_task and guard_task["name"] == INFERRED):
        tables = [_cells(table, settings) for table in (train, test) if table is not None]
        cells = [row for table in tables for row in table]
        task, columns = (task, columns_for(cells, columns)) if task else task_for(cells, columns)
        if not (settings.column_names or settings.columns):
            for table in tables:
                check_header(table, columns)
    reading = {name: getattr(settings, name) for name in READING}
    read = partial(build_pool, task=task, column_names=columns, **reading)
    return task, None if train is None else read(train), read(test)


def _tables(data: Any) -> tuple[Any, Any]:
    """The training table, if there is one apart, and the table to test on."""
    if not isinstance(data, str | PathLike):
        return None, data
    if Path(data) == STDIN:  # it is read twice
        (copy := scratch("stdin")).write_bytes(sys.stdin.buffer.read())
        return None, copy
    if not Path(data).exists():
        raise UserError(f"--data {data}: no such file or folder")
    if not Path(data).is_dir():
        return None, as_file(data)
    files = [
        path
        for path in sorted(Path(data).iterdir())
        if path.name.lower().removesuffix(".gz").endswith(TABLES)
    ]
    parts = {path.name.lower().partition(".")[0]: path for path in reversed(files)}
    if "test" not in parts:
        raise UserError(
            f"--data {data} has no table named test, such as test.csv; give a table, or such a folder"
        )
    return parts.get("train", parts.get("pool")), parts["test"]


def _cells(table: Any, settings: AuditSettings) -> list[TableRow]:
    if not isinstance(table, Path):
        rows = read_memory(table, "the table")[0]
    elif (settings.format or table.suffix.lower()[1:]) == "parquet":
        rows = read_parquet(table)[0]
    else:
        named = settings.column_names or {}
        how = settings.format, settings.encoding, settings.columns, settings.quotes, settings.skip_rows
        layout = Layout(*how, settings.sheet, is_first_look=True)
        wanted = " and ".join(f"`{name}`" for name in named.values()) or "two columns or more"
        rows = list(read_table(table, layout, partial(looks_like_header, named), wanted))
    return list(map(with_plain_conversation, rows))
