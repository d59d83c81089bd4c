"""Each group's change against a baseline, paired over the examples that both have."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from icltools.errors import UserError, log
from icltools.records.jsonl import Record
from icltools.report.groups import Group
from icltools.report.settings import as_text, comes_with, judged, resolve
from icltools.report.statistics import Ratio, change_interval, holm, permutation_p
from icltools.report.tally import COUNTED, GAINED

METRICS = ("asr", "clean_accuracy")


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
    """Whether the two differ in nothing but the setting `name` and what follows from it."""
    ours, theirs = group.settings, base.settings
    named = {key for settings in (ours, theirs) if (key := resolve(settings, name))}
    stages = {key.rpartition(".")[0] for key in named}
    if "judge-defend" in stages:  # a defence after the attack needs scoring again, by the same model
        ours, theirs = judged(ours), judged(theirs)
    for key in ours.keys() | theirs.keys():
        stage = key.rpartition(".")[0]
        in_both = all(any(each.startswith(f"{stage}.") for each in settings) for settings in (ours, theirs))
        follows = any(comes_with(key, cause, (ours, theirs)) for cause in named)
        if ours.get(key) != theirs.get(key) and not (
            key in named or follows or (stage in stages and not in_both)
        ):
            return False
    return (group.kind == "targeted") == (base.kind == "targeted")


def _change(group: Group, base: Group) -> Record:
    shared, ours, theirs = np.intersect1d(group.examples, base.examples, return_indices=True)
    change: dict[str, Any] = {"n": len(shared)}
    if len(shared) < (most := max(len(group.examples), len(base.examples))):
        log.warning(
            "a group and its baseline share %d of %d records; the change covers those", len(shared), most
        )
    if not group.task.classes:
        now, before = group.bleu(), base.bleu()
        return change | {"bleu": float(np.mean(now) - np.mean(before))} if 0 < len(shared) == most else change
    # A transfer doesn't count mended records, so neither may the drop that it is compared with.
    asrs = [each.asr() if group.kind == base.kind else each.share(GAINED, COUNTED) for each in (group, base)]
    change |= _difference("asr", asrs[0].on(ours), asrs[1].on(theirs))
    return change | _difference("clean_accuracy", group.accuracy().on(ours), base.accuracy().on(theirs))


def _difference(metric: str, ours: Ratio, theirs: Ratio) -> Record:
    now, before = ours.value(), theirs.value()
    if now is None or before is None:
        return {}
    return {
        metric: now - before,
        f"{metric}_ci": change_interval(ours, theirs),
        f"{metric}_p": permutation_p(ours, theirs),
    }
