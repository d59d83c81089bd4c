"""Words for what a summary measured."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

from icltools.backends.naming import LOCAL
from icltools.metrics.settings import setting
from icltools.records.jsonl import Record
from icltools.report.columns import readable

T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def value(summary: Record, name: str) -> str:
    return readable(summary, setting(summary["settings"], name))


def model_name(summary: Record) -> str:
    training = summary["training"]
    return value(summary, "model") + (f" ({trained_name(training)})" if training else "")


def trained_name(facts: Mapping[str, Any]) -> str:
    start = trained_name(facts["parent"]) if facts.get("parent") else facts["model"]
    start = "a local model" if start.startswith(LOCAL) else start
    if facts["command"] == "inject-backdoor":
        form = "varied prompts" if facts["vary_prompts"] else "one prompt"
        return f"{start}, {form}, {facts['objective']}, {facts['steps']} steps"
    if "triggers" in facts:
        return f"{start}; {', '.join(facts['triggers'])} unlearnt"
    if facts["command"] == "remove-backdoor":
        return f"{start}; removal on {facts['corpus'][:6]} at {facts['learning_rate']:g}"
    return f"{start}, fine-tuned{'' if facts['variants'] == 'none' else ' with variants'}"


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
