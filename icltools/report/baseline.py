"""Each group's change against a baseline, paired over the examples that both have."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from icltools.errors import UserError, log
from icltools.records.jsonl import Record
from icltools.records.setup import MODEL_SETTINGS
from icltools.report.groups import Group
from icltools.report.settings import Settings, as_text, comes_with, differing, resolve, setting, unstaged
from icltools.report.statistics import Ratio, change_interval, holm, permutation_p
from icltools.report.tally import COUNTED, GAINED

METRICS = ("asr", "clean_accuracy")


def compare(groups: Sequence[Group], baseline: str) -> list[Record | None]:
    """`baseline` is KEY=VALUE. The value `none` stands for a setting that a group lacks."""
    name, equals, value = baseline.partition("=")
    keys = dict.fromkeys(key for group in groups for key in group.settings)
    if not equals or not resolve(keys, name):
        names = ", ".join(dict.fromkeys(map(unstaged, keys)))
        raise UserError(f"--baseline {baseline}: give KEY=VALUE, where KEY is one of {names}")
    if not (bases := [group for group in groups if _has(group, name, value)]):
        values = sorted({as_text(setting(group.settings, name)) for group in groups})
        raise UserError(f"--baseline {baseline} names no group; {name} is {' or '.join(values)}")
    changes = []
    for group in groups:
        base = None if group in bases else baseline_of(group, bases, name)
        changes.append(_change(group, base) if base else None)
    for metric in METRICS:
        tested = [change for change in changes if change and f"{metric}_p" in change]
        for change, p in zip(tested, holm([change[f"{metric}_p"] for change in tested]), strict=True):
            change[f"{metric}_p"] = p
    return changes


def _has(group: Group, name: str, wanted: str) -> bool:
    value = as_text(setting(group.settings, name))
    return wanted in (value, value.partition("@")[0]) or group.names.get(value) == str(Path(wanted).resolve())


def baseline_of(group: Group, bases: Sequence[Group], name: str) -> Group | None:
    """The one base that shares the group's other settings. Without one, a warning says why."""
    apart = [differences(group, base, name) for base in bases]
    if apart.count([]) == 1:
        return bases[apart.index([])]
    fewest = min(apart, key=len)
    nearest = ", ".join(fewest)
    why = f"the nearest baseline differs in {nearest}" if nearest else "several baselines fit it"
    log.warning("the change of a group is left out: %s", why)
    return None


def differences(group: Group, base: Group, name: str) -> list[str]:
    """What the two differ in, beside the setting `name` and what comes with it."""
    ours, theirs = group.settings, base.settings
    named = {key for settings in (ours, theirs) if (key := resolve(settings, name))}
    stages = {key.rpartition(".")[0] for key in named}
    if "judge-defend" in stages:  # a defence after the attack needs scoring again, by the same model
        ours, theirs = _judged(ours), _judged(theirs)
    lone = {stage for stage in stages if _has_stage(ours, stage) != _has_stage(theirs, stage)}
    keys = [
        key
        for key in differing((ours, theirs))
        if key not in named
        and key.rpartition(".")[0] not in lone
        and not any(comes_with(key, cause, (ours, theirs)) for cause in named)
    ]
    return keys + ["the kind of ASR"] * ((group.kind == "targeted") != (base.kind == "targeted"))


def _has_stage(settings: Settings, stage: str) -> bool:
    return any(key.startswith(f"{stage}.") for key in settings)


def _judged(settings: Settings) -> Settings:
    """With no judge, the attacked model is the judge."""
    if "judge.model" in settings:
        return settings
    return settings | {f"judge.{key}": settings.get(f"attack.{key}") for key in MODEL_SETTINGS}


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
