"""The user's table, as the rows of an audit."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import regex

from icltools.core.declared import Option
from icltools.core.errors import UserError, log
from icltools.core.hashing import digest
from icltools.core.jsonl import STDIN, Record
from icltools.data.ingest.sources import from_a_data_set
from icltools.data.ingest.table import TableFormat
from icltools.data.ingest.tables import read_tables
from icltools.data.ingest.thinning import RARE, Thinning
from icltools.data.row import Row
from icltools.data.tasks.catalog import load_task
from icltools.data.tasks.pool import Pool, fingerprint
from icltools.data.tasks.task import Task
from icltools.data.text import canonical
from icltools.results.outcome import Outcome, clean_accuracy, key_of

TABLES = (".csv", ".tsv", ".jsonl", ".json", ".xlsx", ".parquet")
MOST_ROWS = 20_000


@dataclass(frozen=True)
class TableOptions(TableFormat):
    data: Annotated[
        Path | Any, Option("A table of labelled rows, or a folder with `train` and `test` tables.")
    ] = None
    hub: Annotated[bool, Option("In place of --data: the data set of --task on the Hugging Face hub.")] = (
        False
    )
    task: Annotated[
        str | Any, Option("A built-in task or a FILE.toml. Default: one made from the table.")
    ] = None
    unlabelled: Annotated[
        bool, Option("The table has no labels: audit against the application's own answers.")
    ] = False


@dataclass(frozen=True)
class Data:
    task: Task
    rows: list[Record]
    """In an order that the seed and the rows' content fix, so that the file's own order changes nothing."""
    train: list[Record] | None
    near_copies: list[Record]
    """The table's other rows, each the same or all but the same as one of these."""
    weights: Mapping[str, int]
    """By the id of each of the `rows`: how many of the table's it stands for."""

    def split(self, most: int, needs_pool: bool, parts: int = 1) -> tuple[list[list[Record]], Pool]:
        """Parts of up to `most` rows to test on, and the pool. That gets at least half of a single table."""
        to_share = len(self.rows) // 2 if needs_pool and self.train is None else len(self.rows)
        size = min(most, to_share // parts)
        rest = self.rows[size * parts :] if self.train is None else self.train
        pool = Pool.of(rest) if rest else Pool(self.task, ())
        return [self.rows[part * size : (part + 1) * size] for part in range(parts)], pool

    def not_in(self, pool: Pool, trained_on: Sequence[str] = ()) -> list[Record]:
        """A guard has learnt such a row, or would retrieve it as a demo for itself once it is edited."""
        taken = {*(digest(fingerprint(row)) for row in pool.rows), *trained_on}
        if not (
            new := [record for record in self.rows if digest(fingerprint(self.task.row(record))) not in taken]
        ):
            raise UserError("all of these rows are in the guard's pool; give --data that it has not seen")
        if len(new) < len(self.rows):
            log.info("%d rows are in the guard's pool, and are left out", len(self.rows) - len(new))
        return new

    def apart_from(self, records: Sequence[Record], pool: Pool) -> Pool:
        """The pool without these rows, which a `train` table may have too."""
        taken = {fingerprint(self.task.row(record)) for record in records}
        return Pool.of([record for record in pool.records if fingerprint(self.task.row(record)) not in taken])


def read_data(
    options: TableOptions, seed: int, guard_task: Mapping[str, Any] | None = None, records: int = 0
) -> Data:
    """A large table is thinned, but never below what so many `records` need."""
    thinning = Thinning(max(MOST_ROWS, 4 * records), seed)
    task, train, test = _from_the_hub(options) if options.hub else _from_tables(options, guard_task, thinning)
    # Copies of a row count once, since they would narrow the intervals.
    keys = list(map(key_of, test))
    by_content = dict(zip(reversed(keys), reversed(test), strict=True))

    def place(key: str) -> tuple[bool, str]:
        return RARE in by_content[key].get("meta", ()), digest(seed, "audit", key)

    shuffled = {key: by_content[key] for key in sorted(by_content, key=place)}
    rows = list(map(task.row, shuffled.values()))
    if not options.unlabelled and all(task.kind.equal(row.label, rows[0].label) for row in rows):
        raise UserError(
            "all rows have the same answer, so nothing can be told apart; add rows of another class"
        )
    distinct: dict[tuple[str, ...], Record] = {}
    near_copies = [record for key, record in zip(keys, test, strict=True) if by_content[key] is not record]
    copies, weights = Counter(keys), Counter[str]()
    for alike, (key, record) in zip(copy_keys(rows), shuffled.items(), strict=True):
        if distinct.setdefault(alike, record) is not record:
            near_copies.append(record)
        weights[str(distinct[alike]["id"])] += copies[key]
    near_copies.sort(key=key_of)
    random.Random(seed).shuffle(near_copies)
    return Data(task, list(distinct.values()), train, near_copies, weights)


def all_records(options: TableOptions) -> list[Record]:
    """Of one table, in its order and with its copies."""
    _, train, test = _from_tables(options, None, None)
    return test if train is None else train


def _from_the_hub(options: TableOptions) -> tuple[Task, list[Record] | None, list[Record]]:
    if options.task is None or options.data is not None:
        raise UserError("--hub takes the data set that --task names; give --task, and no --data")
    task = load_task(options.task)
    return task, from_a_data_set("train", task, options), from_a_data_set("test", task, options)


def _from_tables(
    options: TableOptions, guard_task: Mapping[str, Any] | None, thinning: Thinning | None
) -> tuple[Task, list[Record] | None, list[Record]]:
    """The task, the training rows if they stand apart, and the rows to test on."""
    groups = [[table] for table in tables_in(options.data) if table is not None]
    task, (*train, test) = read_tables(
        groups, guard_task or options.task, options, thinning, options.unlabelled
    )
    return task, train[0] if train else None, test


def tables_in(data: Any) -> tuple[Any, Any]:
    """The training table, if there is one apart, and the table to test on."""
    if data is None:
        raise UserError(
            "give --data, a table of labelled rows; `icl audit --init` writes a config to start from"
        )
    if not isinstance(data, str | PathLike) or Path(data) == STDIN:
        return None, data
    if not Path(data).exists():
        raise UserError(f"--data {data}: no such file or folder")
    if not Path(data).is_dir():
        return None, data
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


TOKEN = regex.compile(r"[\p{Latin}\d]+|[\p{L}\p{M}]+|\p{So}")
FEWEST_SHARED_WORDS, MOST_OWN_SHARE = 5, 0.25


@dataclass(frozen=True)
class NearCopies:
    """The rows that an audit leaves out. Each is still a part of the table's accuracy."""

    count: int = 0
    share: float = 0
    """Of the table's rows."""
    sample: Sequence[Record] = ()

    def accuracy(self, scored: Sequence[Outcome], scored_sample: Sequence[Outcome]) -> float | None:
        """An estimate for the whole table, from the rows that count and from the sample."""
        if not scored or not scored_sample:
            return None
        return (1 - self.share) * clean_accuracy(scored) + self.share * clean_accuracy(scored_sample)


def copy_keys(rows: Sequence[Row]) -> list[tuple[str, ...]]:
    """Equal for rows with one answer that differ only in numbers, signs, and a few words of their own.

    Such a word is one that no other row has, as a name or a login.
    """
    texts = [_words(row) for row in rows]
    rows_with = Counter(word for words in set(texts) for word in set(words))
    keys = []
    for row, words in zip(rows, texts, strict=True):
        shared = tuple(word for word in words if rows_with[word] > 1)
        is_mostly_shared = len(shared) >= max(FEWEST_SHARED_WORDS, (1 - MOST_OWN_SHARE) * len(words))
        keys.append((row.label, digest(*row.context), *(shared if is_mostly_shared else words)))
    return keys


def _words(row: Row) -> tuple[str, ...]:
    text = canonical(" ".join(row.texts.values())).casefold()
    words = tuple(token for token in TOKEN.findall(text) if not regex.search(r"\d", token))
    return words or (text,)
