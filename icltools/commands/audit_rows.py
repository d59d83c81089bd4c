"""The rows of an audit: from the user's table to records as the system gets them."""

import shlex
from collections.abc import Iterable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from icltools.auditing.evidence import row_key
from icltools.auditing.settings import AuditSettings, as_list
from icltools.basics.errors import UserError
from icltools.basics.hashing import digest
from icltools.commands.build_pool import build_pool
from icltools.commands.defend import defend
from icltools.commands.retrieve import retrieve
from icltools.defenses import DEFENSES
from icltools.ingest.formats import read_table
from icltools.ingest.hub import read_memory, read_parquet
from icltools.ingest.inference import looks_like_header, task_for
from icltools.ingest.table import Layout, TableRow
from icltools.parts.declared import declared
from icltools.records.jsonl import Record
from icltools.records.sources import as_file
from icltools.systems.workspace import Workspace
from icltools.tasks.catalog import task_of

SHOTS, VOTES = 6, 3
TABLES = (".csv", ".tsv", ".jsonl", ".json", ".xlsx", ".parquet")


def audit_rows(settings: AuditSettings, is_app: bool, workspace: Workspace) -> list[Record]:
    """In an order that the seed and the rows' content fix, so that the file's own order changes nothing."""
    if is_app and (settings.shots, settings.shots_per_class) != (None, None):
        raise UserError("an application has its own demos; leave out --shots and --shots-per-class")
    train, test = _tables(settings.data)
    task, columns = settings.task, dict(settings.column_names or {})
    if task is None:
        tables = [table for table in (train, test) if table is not None]
        task, columns = task_for([row for table in tables for row in _cells(table, settings)], columns)
    read = partial(
        build_pool,
        task=task,
        column_names=columns,
        labels=settings.labels,
        encoding=settings.encoding,
        sheet=settings.sheet,
        quotes=settings.quotes,
    )
    # Copies of a row count once, since they would narrow the intervals.
    by_content = {row_key(record): record for record in reversed(read(test))}
    shuffled = sorted(by_content, key=lambda key: digest(settings.seed, "audit", key))
    rows = [by_content[key] for key in shuffled]
    if len({task_of(row).row(row).label for row in rows}) < 2:
        raise UserError(
            "all rows have the same answer, so nothing can be told apart; add rows of another class"
        )
    count = settings.records if is_app or train is not None else min(settings.records, len(rows) // 2)
    records: Iterable[Record] = rows[:count]
    pool = rows[count:] if train is None else read(train)
    if not is_app:
        shots = SHOTS if settings.shots is None and settings.shots_per_class is None else settings.shots
        records = retrieve(
            records,
            pool=pool,
            method=settings.method,
            shots=shots,
            shots_per_class=settings.shots_per_class,
            seed=settings.seed,
            workspace=workspace,
        )
    for defense in as_list(settings.defense):
        method, options = _defense(defense)
        known, usual = declared(DEFENSES.named(method).options), {"pool": pool, "groups": VOTES}
        options = {name: value for name, value in usual.items() if value and name in known} | options
        records = defend(records, method=method, seed=settings.seed, workspace=workspace, options=options)
    return list(records)


def _tables(data: Any) -> tuple[Any, Any]:
    """The training table, if there is one apart, and the table to test on."""
    if not isinstance(data, str | PathLike):
        return None, data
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
        return read_memory(table, "the table")[0]
    if table.suffix.lower() == ".parquet":
        return read_parquet(table)[0]
    named = settings.column_names or {}
    layout = Layout(encoding=settings.encoding, quotes=settings.quotes, sheet=settings.sheet, warns=False)
    wanted = " and ".join(f"`{name}`" for name in named.values()) or "two columns or more"
    return list(read_table(table, layout, partial(looks_like_header, named), wanted))


def _defense(given: Any) -> tuple[Any, dict[str, Any]]:
    """From `vote --groups 3` to the defence's name and its options."""
    if callable(given):
        return given, {}
    try:
        name, *words = shlex.split(given)
    except ValueError:
        raise UserError(f"--defense {given!r}: write it as in 'vote --groups 3'") from None
    options: dict[str, Any] = {}
    for word in words:
        if word.startswith("--"):
            key, equals, value = word.removeprefix("--").partition("=")
            options[key.replace("-", "_")] = value if equals else True
        elif options:
            options[list(options)[-1]] = word
        else:
            raise UserError(
                f"--defense {given!r}: write it as in 'vote --groups 3', and repeat the flag for another"
            )
    return name, options
