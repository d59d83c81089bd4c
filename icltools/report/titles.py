"""Words for what a summary measured."""

from icltools.metrics.columns import value
from icltools.metrics.curves import trained_name
from icltools.metrics.settings import setting
from icltools.records.jsonl import Record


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
