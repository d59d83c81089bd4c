"""Which settings a table shows, so that its rows can be told apart."""

from collections.abc import Container, Sequence
from pathlib import PurePath
from typing import Any

from icltools.core.errors import log, printable
from icltools.core.jsonl import Record
from icltools.results.picked import trained_name
from icltools.results.settings import (
    CHOICES,
    Settings,
    as_text,
    comes_with,
    matches,
    scoring_settings,
    setting,
    unstaged,
)

MAIN = (*CHOICES, "variants", "model")


def readable(summary: Record, value: Any) -> str:
    """A setting's value, with a file's name in place of its hash."""
    text = as_text(value)
    if text in summary.get("called", ()):
        return printable(summary["called"][text])
    return printable(PurePath(summary["names"][text]).name if text in summary["names"] else text)


def group_columns(summaries: Sequence[Record]) -> dict[str, list[str]]:
    """The settings that differ. Only one that comes with another, as a recipe's options do, is left out."""
    every = [summary["settings"] for summary in summaries]
    shown: dict[str, list[str]] = {}
    keys = {name: _key_of(name, summaries) for name in summaries[0]["group"]}
    for name in sorted(keys, key=lambda name: unstaged(name) not in MAIN):
        values = [readable(summary, summary["group"][name]) for summary in summaries]
        causes = [column for other, column in shown.items() if comes_with(keys[name], keys[other], every)]
        implied = causes and len(set(zip(*causes, values, strict=True))) == len(
            set(zip(*causes, strict=True))
        )
        if not implied and not _repeats(keys[name], every):
            shown[name] = values
    return shown


def log_warnings(summaries: Sequence[Record]) -> None:
    columns = group_columns(summaries)
    for i, summary in enumerate(summaries):
        for warning in summary["warnings"]:
            log.warning("%s%s", "".join(f"{key}={values[i]}: " for key, values in columns.items()), warning)


def _key_of(name: str, summaries: Sequence[Record]) -> str:
    """The setting behind a column's short name."""
    keys = dict.fromkeys(key for summary in summaries for key in summary["settings"] if matches(key, name))
    return next(
        (
            key
            for key in keys
            if all(summary["settings"].get(key) == summary["group"][name] for summary in summaries)
        ),
        name,
    )


def _repeats(key: str, every: Sequence[Settings]) -> bool:
    """Whether this option of the model differs only in the stage that carries it."""
    stage, _, tail = key.rpartition(".")
    if tail not in scoring_settings() or all(key in settings for settings in every):
        return False
    if stage == "judge":
        judged = [settings for settings in every if "judge.model" in settings]
        return tail != "model" and all(own.get(key) == own.get(f"attack.{tail}") for own in judged)
    values = {own.get(f"attack.{tail}", own.get(f"score.{tail}")) for own in every}
    return stage in ("score", "attack") and len(values) == 1


def value(summary: Record, name: str) -> str:
    return readable(summary, setting(summary["settings"], name))


def free_name(name: str, taken: Container[str], prefix: str) -> str:
    """A user's name for a column. It gets a prefix if one of the table's own columns has that name."""
    while name in taken:
        name = prefix + name
    return name


def model_name(summary: Record) -> str:
    training = summary["training"]
    return value(summary, "model") + (f" ({trained_name(training)})" if training else "")


def shots(summary: Record) -> tuple[int | None, str]:
    """Their number, and what it counts."""
    per_class = summary["settings"].get("retrieve.shots_per_class")
    return (
        (summary["settings"].get("retrieve.shots"), "shots")
        if per_class is None
        else (per_class, "shots a class")
    )


def situation(summary: Record, *, with_shots: bool = True) -> str:
    """The settings that a table or a plot holds fixed."""
    settings, (count, unit) = summary["settings"], shots(summary)
    parts = [
        settings["task"],
        with_shots and count is not None and f"{count} {unit}",
        setting(settings, "calibrate") and "calibrated",
        settings.get("attack.retrieval") == "live" and "live retrieval",
        "retrieve.pool" in settings and f"pool {settings['retrieve.pool'][:6]}",
    ]
    return ", ".join(str(part) for part in parts if part)
