"""Sorts a stream into groups: one for each setup, with its repeats over seeds side by side."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import orjson

from icltools.errors import UserError, located
from icltools.records.jsonl import place_of
from icltools.report.settings import FOLLOWS, Settings, matches, resolve, settings_of
from icltools.report.statistics import Ratio
from icltools.report.tally import CLEAN_RIGHT, COUNTED, GAINED, LOST, Tally, bleu_metric
from icltools.tasks.catalog import task_of


class Group:
    def __init__(self, settings: Settings, tallies: Sequence[Tally]) -> None:
        self.settings, self.tallies = settings, tallies
        self.kind, self.task = tallies[0].kind, tallies[0].task

    @cached_property
    def examples(self) -> np.ndarray:
        return np.unique(np.concatenate([tally.examples() for tally in self.tallies]))

    def matrix(self, flag: int | None = None) -> np.ndarray:
        """Examples by runs: whether the flag is set, or with no flag whether the run has the example."""
        matrix = np.zeros((len(self.examples), len(self.tallies)), np.int8)
        for run, tally in enumerate(self.tallies):
            matrix[self.examples.searchsorted(tally.examples()), run] = tally.column(flag) if flag else 1
        return matrix

    def share(self, flag: int, among: int | None = None) -> Ratio:
        return Ratio(self.matrix(flag), self.matrix(among))

    def accuracy(self) -> Ratio:
        return self.share(CLEAN_RIGHT)

    def asr(self) -> Ratio:
        return Ratio(self.matrix(GAINED) - self.matrix(LOST), self.matrix(COUNTED))

    def bleu(self) -> list[float]:
        """Of each run."""
        counts = [tally.bleu.tolist() for tally in self.tallies if tally.keys]
        return [bleu_metric().compute_bleu(c[:4], c[4:8], c[8], c[9], "exp").score for c in counts]

    def total(self, counter: Callable[[Tally], Counter[Any]]) -> Counter[Any]:
        return sum(map(counter, self.tallies), Counter())

    @property
    def names(self) -> dict[str, str]:
        """The paths behind the content hashes of the pool and of a local model."""
        run = self.tallies[0].run
        pairs = (
            (self.settings.get(resolve(self.settings, key) or ""), run.get(key)) for key in ("model", "pool")
        )
        return {value: path for value, path in pairs if value and path and value != path}


def collect(records: Iterable[Mapping[str, Any]], by: Sequence[str] = ()) -> list[Tally]:
    by_setup: dict[bytes, Tally] = {}
    by_settings: dict[bytes, Tally] = {}
    setups: dict[bytes, Settings] = {}
    for record in records:
        with located(place_of(record)):
            setup = _key([record.get("task"), record.get("setup")])
            if setup not in setups:
                setups[setup] = settings_of(record)
            extra = {name: _field(record, name) for name in by if not resolve(setups[setup], name)}
            if (key := setup + _key(extra)) not in by_setup:
                settings = setups[setup] | extra
                by_setup[key] = by_settings.setdefault(
                    _key(settings), Tally(settings, task_of(record), record)
                )
            by_setup[key].add(record)
    tallies = list(by_settings.values())
    for name in by if tallies else ():
        if all(tally.settings.get(resolve(tally.settings, name) or "") is None for tally in tallies):
            raise UserError(
                f"--by {name}: no record has it; the settings are {', '.join(tallies[0].settings)}"
            )
    for tally in tallies:
        if repeats := len(tally.keys) - len(np.unique(tally.examples())):
            raise UserError(
                f"{repeats} record(s) occur twice within one setup, which would narrow the intervals "
                "falsely; pass each result once"
            )
    return tallies


def merge(tallies: Iterable[Tally], over: Sequence[str], by: Sequence[str] = ()) -> list[Group]:
    """Setups that differ only in the settings `over` become the runs of one group."""
    members: dict[bytes, tuple[Settings, list[Tally]]] = {}
    for tally in tallies:
        named = [key.rpartition(".") for key in tally.settings if _among(key, over) and not _among(key, by)]
        gone = {stage + dot + each for stage, dot, tail in named for each in (tail, *FOLLOWS.get(tail, ()))}
        kept = {key: value for key, value in tally.settings.items() if key not in gone}
        members.setdefault(_key([kept, tally.kind]), (kept, []))[1].append(tally)
    return [Group(*each) for each in members.values()]


def _among(key: str, names: Sequence[str]) -> bool:
    return any(matches(key, name) for name in names)


def _key(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def _field(record: Mapping[str, Any], path: str) -> Any:
    value: Any = record
    for key in path.split(".", 1):
        value = value.get(key) if isinstance(value, dict) else None
    return value
