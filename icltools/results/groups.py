"""Sorts a stream into groups: one for each setup, with its repeats over seeds side by side."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import orjson

from icltools.core.containers import without
from icltools.core.errors import UserError, located
from icltools.core.jsonl import place_of, until_a_stop
from icltools.data.tasks.catalog import task_of
from icltools.results.outcome import Outcome
from icltools.results.settings import Settings, comes_with, differing, matches, resolve, settings_of, unstaged
from icltools.results.statistics import Design, Ratio
from icltools.results.tally import BROKEN, CLEAN_RIGHT, COUNTED, GAINED, LOST, SEARCHED, Tally


class Group:
    def __init__(self, settings: Settings, tallies: Sequence[Tally]) -> None:
        self.settings, self.tallies = settings, tallies
        self.kind, self.task = tallies[0].kind, tallies[0].task
        seeds = [{k: v for k, v in tally.settings.items() if matches(k, "seed")} for tally in tallies]
        # Where the demos are drawn anew, other seeds are repeats within a draw.
        drawn = len({run_seeds.get("retrieve.seed") for run_seeds in seeds} - {None}) > 1
        self.design = Design(
            tuple(_key(without(tally.settings, *own)) for tally, own in zip(tallies, seeds, strict=True)),
            tuple(
                run_seeds.get("retrieve.seed") if drawn else tuple(run_seeds.values()) or None
                for run_seeds in seeds
            ),
        )

    @cached_property
    def examples(self) -> np.ndarray:
        return np.unique(np.concatenate([tally.examples() for tally in self.tallies]))

    def matrix(self, flag: int | None = None) -> np.ndarray:
        """Examples by runs: whether the flag is set, or with no flag whether the run has the example."""
        return self._matrix(lambda tally: tally.column(flag) if flag else 1)

    def _matrix(self, column: Callable[[Tally], Any]) -> np.ndarray:
        matrix = np.zeros((len(self.examples), len(self.tallies)), np.int8)
        for run, tally in enumerate(self.tallies):
            matrix[self.examples.searchsorted(tally.examples()), run] = column(tally)
        return matrix

    def share(self, flag: int, among: int | None = None) -> Ratio:
        return Ratio(self.matrix(flag), self.matrix(among), self.design)

    def net(self, plus: int, minus: int, among: int, *, paired: bool = False) -> Ratio:
        return Ratio(self.matrix(plus) - self.matrix(minus), self.matrix(among), self.design, paired)

    def accuracy(self) -> Ratio:
        return self.share(CLEAN_RIGHT)

    def broken(self) -> Ratio:
        """The share of the right answers that the attack broke. This is the audit's ASR."""
        return Ratio(self.matrix(BROKEN), self.matrix(CLEAN_RIGHT) * self.matrix(SEARCHED), self.design)

    def asr(self) -> Ratio:
        """As the papers have it: less the rows that were mended, or with a target over all other classes."""
        return self.net(GAINED, LOST, COUNTED)

    def asr_within(self, budget: int) -> Ratio:
        """An edit counts only if its search had ended by then."""
        asr, cheap = self.asr(), self._matrix(lambda tally: np.frombuffer(tally.queries, np.uint32) <= budget)
        return replace(asr, top=asr.top * cheap)

    def asr_with_rows(self, count: int) -> Ratio:
        """A success counts only if the pool's attacker needed at most so many rows for it."""
        asr, needed = self.asr(), self._matrix(lambda tally: _by_place(tally, tally.least_rows) <= count)
        return replace(asr, top=asr.top * needed)

    def control(self, name: str) -> Ratio:
        """How often a control did what the attack was after, among the counted records that had one."""

        def had_one(tally: Tally) -> np.ndarray:
            return _by_place(tally, dict.fromkeys(tally.controls.get(name, {}), 1))

        counted = self.matrix(COUNTED) * self._matrix(had_one)
        met = self._matrix(lambda tally: _by_place(tally, tally.controls.get(name, {})))
        return Ratio(met * counted, counted, self.design)

    def certified(self, least: int) -> Ratio:
        right = self._matrix(lambda tally: np.array(tally.radii) >= least if tally.radii else 0)
        return Ratio(right, self._matrix(lambda tally: bool(tally.radii)), self.design)

    def bleu(self) -> list[float]:
        """The BLEU score of each run."""
        return [tally.bleu.score() for tally in self.tallies if tally.keys]

    @property
    def draws(self) -> int:
        """How many draws of demos, shared by all queries, its runs have. Retrieved demos are none."""
        shared = [
            tally.settings
            for tally in self.tallies
            if tally.settings.get("retrieve.order") != "random" and "retrieve.per_query" not in tally.settings
        ]
        return len({settings["retrieve.seed"] for settings in shared if "retrieve.seed" in settings})

    @property
    def has_variants(self) -> bool:
        """Whether the pool of any of its runs holds DARD's variants."""
        return any(tally.has_variants for tally in self.tallies)

    @cached_property
    def sums(self) -> Counter[str]:
        return sum((tally.sums for tally in self.tallies), Counter())

    @property
    def reasons(self) -> Counter[str]:
        return sum((tally.reasons for tally in self.tallies), Counter())

    @property
    def was_cut_short(self) -> bool:
        """Whether a search ran out of queries, which makes the ASR a lower bound."""
        return self.reasons["budget"] > 0

    @property
    def statuses(self) -> Counter[str]:
        return sum((tally.statuses for tally in self.tallies), Counter())

    @property
    def called(self) -> dict[str, str]:
        """What the user called each model folder, by its hash."""
        called = self.tallies[0].run.get("called")
        return {str(k): str(v) for k, v in called.items()} if isinstance(called, dict) else {}

    @property
    def names(self) -> dict[str, str]:
        """The paths behind the content hashes of the pool and of a local model."""
        run = self.tallies[0].run
        pairs = (
            (self.settings.get(resolve(self.settings, key) or ""), run.get(key)) for key in ("model", "pool")
        )
        return {value: path for value, path in pairs if value and path and value != path}


def _by_place(tally: Tally, known: Mapping[int, int]) -> np.ndarray:
    """A number for each of the tally's records, which is 0 where none is known."""
    numbers = np.zeros(len(tally.keys), int)
    numbers[list(known)] = list(known.values())
    return numbers


def collect(records: Iterable[Mapping[str, Any]], by: Sequence[str] = ()) -> list[Tally]:
    by_setup: dict[bytes, Tally] = {}
    by_settings: dict[bytes, Tally] = {}
    setups: dict[bytes, Settings] = {}
    for record in until_a_stop(records, "mend that, or give `asr --keep-going` for the figures so far"):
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
            if "error" in record:
                by_setup[key].sums["errors"] += 1
            else:
                by_setup[key].add(Outcome.of(record))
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


def merge(tallies: Sequence[Tally], over: Sequence[str], by: Sequence[str] = ()) -> list[Group]:
    """Setups that differ only in the settings `over`, and what comes with those, become a group's runs."""
    every = [tally.settings for tally in tallies]
    keys = dict.fromkeys(key for settings in every for key in settings)
    named = [key for key in keys if _among(key, over) and not _among(key, by)]
    causes = [key for key in differing(every) if key in named]
    brought = [
        key
        for key in keys
        if key not in named and not _among(key, by) and any(comes_with(key, cause, every) for cause in causes)
    ]
    members: dict[bytes, tuple[Settings, list[Tally]]] = {}
    for tally in tallies:
        kept = without(tally.settings, *named, *brought)
        members.setdefault(_key([kept, tally.kind, tally.task.kind.metric]), (kept, []))[1].append(tally)
    for _, runs in members.values():
        _check_alike(runs, [key for key in causes if not matches(key, "seed")], brought)
    return [Group(*member) for member in members.values()]


def _check_alike(runs: Sequence[Tally], causes: Sequence[str], brought: Sequence[str]) -> None:
    """Two recipes may differ in their options. Two runs of one recipe that do are no repeats."""
    first: dict[bytes, Settings] = {}
    for settings in (run.settings for run in runs):
        other = first.setdefault(_key([settings.get(key) for key in causes]), settings)
        if apart := [key for key in brought if settings.get(key) != other.get(key)]:
            raise UserError(
                f"two runs with the same {' and '.join(map(unstaged, causes))} differ in {apart[0]}; "
                f"keep them apart with --by {apart[0]}"
            )


def _among(key: str, names: Sequence[str]) -> bool:
    return any(matches(key, name) for name in names)


def _key(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def _field(record: Mapping[str, Any], path: str) -> Any:
    value: Any = record
    for key in path.split(".", 1):
        value = value.get(key) if isinstance(value, dict) else None
    return value
