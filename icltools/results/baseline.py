"""Each group's change against a baseline, paired over the examples that both have."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from icltools.core.errors import UserError, log
from icltools.core.hashing import digest
from icltools.core.jsonl import Record
from icltools.results.groups import Group
from icltools.results.settings import (
    Settings,
    as_text,
    comes_with,
    differing,
    resolve,
    scoring_settings,
    setting,
    stage_of,
    unstaged,
)
from icltools.results.statistics import Difference, holm
from icltools.results.tally import COUNTED, GAINED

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
    return changes_between(
        [(group, None if group in bases else baseline_of(group, bases, name)) for group in groups]
    )


def changes_between(pairs: Sequence[tuple[Group, Group | None]]) -> list[Record | None]:
    """Each group's change against its base, if it has one. The p-values allow for all of these tests."""
    tests: dict[str, dict[str, tuple[Difference, list[Record]]]] = {metric: {} for metric in METRICS}
    changes: list[Record | None] = []
    for group, base in pairs:
        change, found = _change(group, base) if base else (None, {})
        changes.append(change)
        for metric, difference in found.items():
            # Attacks on one system share its clean predictions, and so the test of its clean accuracy.
            tests[metric].setdefault(_content(difference), (difference, []))[1].append(change or {})
    for metric, distinct in tests.items():
        results = [difference.p() for difference, _ in distinct.values()]
        adjusted = holm([p for p, _ in results])
        for (difference, owners), (_, is_bound), p in zip(distinct.values(), results, adjusted, strict=True):
            figures = {metric: difference.value(), f"{metric}_ci": difference.interval(), f"{metric}_p": p}
            for change in owners:
                change |= figures | {f"{metric}_p_is_bound": is_bound}
    return changes


def _content(difference: Difference) -> str:
    parts = (part for ratio in (difference.ours, difference.theirs) for part in (ratio.top, ratio.bottom))
    return digest([sorted(hashlib.sha256(run.tobytes()).hexdigest() for run in part.T) for part in parts])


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
    stages = set(map(stage_of, named))
    if "judge-defend" in stages:  # a defence after the attack needs scoring again, by the same model
        ours, theirs = _judged(ours), _judged(theirs)
    lone = {stage for stage in stages if _has_stage(ours, stage) != _has_stage(theirs, stage)}
    keys = [
        key
        for key in differing((ours, theirs))
        if key not in named
        and stage_of(key) not in lone
        and not (
            key == "attack.screen" and unstaged(name) in ("defense", "method", "model")
        )  # these can rule it out
        and not any(comes_with(key, cause, (ours, theirs)) for cause in named)
    ]
    if (group.kind == "targeted") != (base.kind == "targeted"):
        keys.append("the kind of ASR")
    return keys


def _has_stage(settings: Settings, stage: str) -> bool:
    return any(key.startswith(f"{stage}.") for key in settings)


def _judged(settings: Settings) -> Settings:
    """With no judge, the attacked model is the judge."""
    if "judge.model" in settings:
        return settings
    return settings | {f"judge.{key}": settings.get(f"attack.{key}") for key in scoring_settings()}


def _change(group: Group, base: Group) -> tuple[Record, dict[str, Difference]]:
    shared, ours, theirs = np.intersect1d(group.examples, base.examples, return_indices=True)
    change: dict[str, Any] = {"n": len(shared)}
    if len(shared) < (most := max(len(group.examples), len(base.examples))):
        log.warning(
            "a group and its baseline share %d of %d records; the change covers those", len(shared), most
        )
    if group.task.kind.metric == "bleu":
        if 0 < len(shared) == most:
            change["bleu"] = float(np.mean(group.bleu()) - np.mean(base.bleu()))
        return change, {}
    if group.was_cut_short or base.was_cut_short:
        change["cut_short"] = True
    # A transfer doesn't count mended records, so neither may the drop that it is compared with.
    asrs = [side.asr() if group.kind == base.kind else side.share(GAINED, COUNTED) for side in (group, base)]
    found = {
        "asr": Difference(asrs[0].on(ours), asrs[1].on(theirs)),
        "clean_accuracy": Difference(group.accuracy().on(ours), base.accuracy().on(theirs)),
    }
    return change, {
        name: difference
        for name, difference in found.items()
        if difference.ours.count() and difference.theirs.count()
    }
