"""`asr --worst`: several runs on the same examples as one, in which each example has its worst result."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from copy import copy

import numpy as np

from icltools.core.containers import without
from icltools.core.errors import UserError, log
from icltools.core.hashing import digest
from icltools.results.settings import (
    COMMON,
    Settings,
    as_text,
    comes_with,
    matches,
    scoring_settings,
    stage_of,
    unstaged,
)
from icltools.results.tally import CLEAN_RIGHT, COUNTED, GAINED, LOST, RIGHT, SEARCHED, Tally


def worst_of(tallies: Sequence[Tally], name: str) -> list[Tally]:
    every = [tally.settings for tally in tallies]
    keys = dict.fromkeys(key for settings in every for key in settings)
    if not (named := [key for key in keys if matches(key, name)]):
        raise UserError(f"--worst {name}: no such setting; there are {', '.join(keys)}")
    gone = [key for key in keys if key in named or any(_belongs(key, cause, every) for cause in named)]
    members = defaultdict(list)
    for tally in tallies:
        members[digest(without(tally.settings, *gone), tally.kind, tally.kind or tally.settings)].append(
            tally
        )
    if len(members) == len(tallies) > 1:
        log.warning("--worst %s merges nothing, since the runs differ in other settings too", name)
    return [_merged(runs, named, gone) if runs[0].kind else runs[0] for runs in members.values()]


def _belongs(key: str, cause: str, every: Sequence[Settings]) -> bool:
    shared = (*COMMON, *scoring_settings(), "retrieval", "seed")
    of_recipe = cause == "attack.recipe" and stage_of(key) == "attack" and unstaged(key) not in shared
    return of_recipe or comes_with(key, cause, every)


def _merged(runs: Sequence[Tally], named: Sequence[str], gone: Sequence[str]) -> Tally:
    keys, flags, queries = (
        np.concatenate([np.array(getattr(run, name)) for run in runs])
        for name in ("keys", "flags", "queries")
    )
    # The first of each example is one that is broken, and of those the one that took the fewest queries.
    order = np.lexsort(
        (
            queries,
            flags & SEARCHED == 0,
            flags & COUNTED == 0,
            flags & RIGHT,
            flags & LOST,
            flags & GAINED == 0,
            keys,
        )
    )
    chosen = order[np.unique(keys[order], return_index=True)[1]]
    if any(len(run.keys) < len(chosen) for run in runs):
        log.warning("the runs of --worst do not all have the same records, so some met fewer attacks")
    if len(np.unique(np.column_stack([keys, flags & CLEAN_RIGHT]), axis=0)) > len(chosen):
        log.warning(
            "the runs of --worst differ in their clean answers; each example has that of its worst run"
        )
    merged = copy(runs[0])
    merged.least_rows, merged.controls = {}, {}
    for name in ("keys", "flags", "queries", "radii"):
        values = [value for run in runs for value in getattr(run, name)]
        setattr(merged, name, (empty := getattr(merged, name)[:0]))
        empty.extend(values[i] for i in chosen if len(values) == len(keys))
    merged.settings = without(runs[0].settings, *gone) | {
        key: "+".join(sorted({as_text(run.settings.get(key)) for run in runs})) for key in named
    }
    merged.sums, merged.reasons = (
        sum((getattr(run, name) for run in runs), Counter()) for name in ("sums", "reasons")
    )
    merged.statuses = Counter(
        "success" if f & GAINED else "failed" if f & SEARCHED else "skipped" for f in merged.flags
    )
    return merged
