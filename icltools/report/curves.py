"""Training logs as curves: the figures of each evaluation."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from icltools.errors import UserError
from icltools.records.jsonl import Record, place_of
from icltools.report.tables import COLUMNS, Table
from icltools.report.titles import trained_name


@dataclass(frozen=True)
class Curve:
    name: str
    points: list[Record] = field(default_factory=list)
    """Each has `step`, and may have `perplexity` and the figures of `asr`."""


def set_logs_aside(lines: Iterable[Mapping[str, Any]], curves: list[Curve]) -> Iterator[Mapping[str, Any]]:
    """Passes records on, and adds the lines of training logs to `curves`. Namesakes are numbered."""
    seen = Counter[str]()
    for line in lines:
        if "task" in line or "step" not in line:
            yield line
            continue
        if "training" in line:
            seen[name := trained_name(line["training"])] += 1
            curves.append(Curve(name if seen[name] == 1 else f"{name} ({seen[name]})"))
        elif not curves:
            raise UserError(f"{place_of(line)}: this training log lacks its first line; give the whole file")
        general = {key: line[key] for key in ("step", "perplexity") if key in line}
        if "eval" in line or "perplexity" in line:
            curves[-1].points.extend({**general, **figures} for figures in line.get("eval", [{}]))


def curve_table(curves: Sequence[Curve]) -> Table:
    shown = ("n", "clean %", "ASR %", "clean target %", "lift")
    rows = [
        [
            " ".join([curve.name, *(f"{key}={value}" for key, value in point.get("group", {}).items())]),
            str(point["step"]),
            *(COLUMNS[title](point) if "n" in point else "" for title in shown),
            f"{point['perplexity']:.1f}" if "perplexity" in point else "",
        ]
        for curve in curves
        for point in curve.points
    ]
    return Table(["model", "step", *shown, "perplexity"], rows)
