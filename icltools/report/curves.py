"""The evaluations of training logs, as a table."""

from collections.abc import Sequence

from icltools.metrics.curves import Curve
from icltools.report.tables import COLUMNS, Table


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
