"""Each group's change against a baseline, paired over the examples that both have."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from icltools.errors import UserError, log
from icltools.records.jsonl import Record
from icltools.report.groups import Group
from icltools.report.settings import as_text, resolve
from icltools.report.statistics import Ratio, change_interval, holm, permutation_p

FOLLOWS = {
    "model": ("revision",),
    "method": ("embedder", "code"),
    "recipe": ("min_similarity", "candidates", "rate", "code"),
    "defense": ("code",),
}
"""Settings that may differ because the named one does."""

METRICS = {"asr": Group.asr, "clean_accuracy": Group.accuracy}


def compare(groups: Sequence[Group], baseline: str) -> list[Record | None]:
    """`baseline` is KEY=VALUE. The value `none` stands for a setting that a group lacks."""
    name, equals, value = baseline.partition("=")
    bases = [group for group in groups if _has(group, name, value)]
    if not equals or not bases or not any(resolve(group.settings, name) for group in groups):
        values = sorted(
            {as_text(group.settings.get(resolve(group.settings, name) or "")) for group in groups}
        )
        raise UserError(
            f"--baseline {baseline} names no group; give KEY=VALUE ({name} is {', '.join(values)})"
        )
    changes = []
    for group in groups:
        peers = [] if group in bases else [base for base in bases if alike(group, base, name)]
        if group not in bases and len(peers) != 1:
            log.warning("a group has %d baselines that share its other settings, so no change", len(peers))
        changes.append(_change(group, peers[0]) if len(peers) == 1 else None)
    for metric in METRICS:
        tested = [change for change in changes if change and f"{metric}_p" in change]
        for change, p in zip(tested, holm([change[f"{metric}_p"] for change in tested]), strict=True):
            change[f"{metric}_p"] = p
    return changes


def _has(group: Group, name: str, wanted: str) -> bool:
    value = as_text(group.settings.get(resolve(group.settings, name) or ""))
    return wanted in (value, value.partition("@")[0]) or group.names.get(value) == str(Path(wanted).resolve())


def alike(group: Group, base: Group, name: str) -> bool:
    named = {key for each in (group, base) if (key := resolve(each.settings, name))}
    stages = {key.rpartition(".")[0] for key in named}
    if "judge-defend" in stages:
        stages.add("judge")  # a defence after the attack needs scoring again
    free = {name.rpartition(".")[2], *FOLLOWS.get(name.rpartition(".")[2], ())}
    for key in group.settings.keys() | base.settings.keys():
        stage, _, tail = key.rpartition(".")
        one_sided = key not in group.settings or key not in base.settings
        excused = key in named or (stage in stages and (one_sided or tail in free))
        if not excused and group.settings.get(key) != base.settings.get(key):
            return False
    return (group.kind == "targeted") == (base.kind == "targeted")


def _change(group: Group, base: Group) -> Record:
    shared, ours, theirs = np.intersect1d(group.examples, base.examples, return_indices=True)
    change: dict[str, Any] = {"n": len(shared)}
    for metric, ratio in METRICS.items() if group.task.classes else ():
        change |= _difference(metric, ratio(group).on(ours), ratio(base).on(theirs))
    return change


def _difference(metric: str, ours: Ratio, theirs: Ratio) -> Record:
    now, before = ours.value(), theirs.value()
    if now is None or before is None:
        return {}
    return {
        metric: now - before,
        f"{metric}_ci": change_interval(ours, theirs),
        f"{metric}_p": permutation_p(ours, theirs),
    }
