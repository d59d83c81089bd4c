"""The papers' figures. Each function gives no figure when its data is not there."""

import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from icltools.core.containers import grouped
from icltools.core.jsonl import Record
from icltools.results.columns import model_name, shots, situation, value
from icltools.results.picked import Curve
from icltools.results.settings import setting
from icltools.results.statistics import asr_with_accuracy, mean_asr

STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a user's name is text
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": "cycler(color=['0072B2', 'D55E00', '009E73', 'CC79A7', 'E69F00', '56B4E9', 'k'])",
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "icl",
}
COLUMNS, TITLE_WIDTH = 3, 80


def render(figure: Figure, kind: str) -> bytes:
    with matplotlib.rc_context(STYLE):
        figure.savefig(
            data := io.BytesIO(), format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None}
        )
    return data.getvalue()


def over_shots(summaries: Sequence[Record]) -> Iterator[Figure]:
    def place(summary: Record) -> tuple[str, str]:
        return f"{model_name(summary)}, {situation(summary, with_shots=False)}", shots(summary)[1]

    for (title, unit), members in grouped((s for s in summaries if shots(s)[0] is not None), place).items():
        lines = grouped(members, lambda summary: (value(summary, "recipe"), value(summary, "method")))
        lines = {key: line for key, line in lines.items() if len({shots(summary) for summary in line}) > 1}
        if not (recipes := list(dict.fromkeys(recipe for recipe, _ in lines))):
            continue
        figure, panels = _figure(len(recipes), title)
        methods = list(dict.fromkeys(method for _, method in lines))
        for (recipe, method), line in lines.items():
            axes = panels[recipes.index(recipe)]
            points = sorted(
                ((shots(summary)[0], summary) for summary in line), key=lambda point: point[0] or 0
            )
            _line(axes, points, "asr", label=method, color=f"C{methods.index(method)}")
            axes.set(title=recipe, xlabel=unit, ylabel="ASR %", xticks=[x for x, _ in points])
        yield _with_legend(figure)


def over_queries(summaries: Sequence[Record]) -> Iterator[Figure]:
    """What an attack costs. Each summary has `asr_at`."""
    for title, members in grouped(
        summaries, lambda summary: f"{model_name(summary)}, {situation(summary)}"
    ).items():
        panels_of = grouped(members, lambda summary: value(summary, "retrieve.method"))
        figure, panels = _figure(len(panels_of), f"ASR within a number of queries: {title}")
        recipes = list(grouped(members, lambda summary: value(summary, "recipe")))
        for axes, (method, lines) in zip(panels, panels_of.items(), strict=True):
            for summary in lines:
                points = [
                    (int(b), {"asr": asr, "asr_ci": summary["asr_at_ci"][b]})
                    for b, asr in summary["asr_at"].items()
                ]
                recipe = value(summary, "recipe")
                _line(axes, points, "asr", label=recipe, color=f"C{recipes.index(recipe)}")
            axes.set(title=method, xlabel="queries", ylabel="ASR %, at least")
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter("{x:.0f}")  # its own labels are mathematics, which STYLE turns off
        yield _with_legend(figure)


def over_models(summaries: Sequence[Record], how: str, least: int = 2) -> Iterator[Figure]:
    """Figures 3 to 6 of the robustness paper: for each retriever, a bar is an attack on a model."""

    def place(summary: Record) -> str:
        source = f" from {value(summary, 'attack.model')}" if "judge.model" in summary["settings"] else ""
        return f"{how}{source}: {value(summary, 'retrieve.method')}, {situation(summary)}"

    for title, members in grouped(
        (summary for summary in summaries if summary["asr"] is not None), place
    ).items():
        if len(models := grouped(members, model_name)) < least:
            continue
        figure, (axes,) = _figure(1, title)
        recipes, width = list(grouped(members, lambda summary: value(summary, "recipe"))), 0.8 / len(models)
        for i, (name, bars) in enumerate(models.items()):
            places = [recipes.index(value(summary, "recipe")) - 0.4 + (i + 0.5) * width for summary in bars]
            axes.bar(places, [100 * summary["asr"] for summary in bars], width, color=f"C{i}", label=name)
            axes.vlines(
                places,
                *([100 * summary["asr_ci"][end] for summary in bars] for end in (0, 1)),
                color="k",
                lw=0.8,
            )
            for x, summary in zip(places, bars, strict=True):
                if summary["asr_is_bound"]:
                    _mark_as_bound(axes, x, 100 * summary["asr"])
        axes.set(ylabel="ASR %", xticks=range(len(recipes)), xticklabels=recipes)
        yield _with_legend(figure)


def over_templates(summaries: Sequence[Record]) -> Iterator[Figure]:
    """Figures 2, 3 and 6 of the backdoor paper: a point is a template."""
    models = grouped(summaries, _backdoor)
    if not (models := {name: members for name, members in models.items() if len(members) > 1}):
        return
    figure, (spread, scatter) = _figure(2, "A point is a template")
    for i, (name, members) in enumerate(models.items()):
        asr, accuracy = ([100 * summary[key] for summary in members] for key in ("asr", "clean_accuracy"))
        spread.scatter([i - 0.2 + 0.4 * n / len(asr) for n in range(len(asr))], asr, s=14, color=f"C{i}")
        spread.hlines(100 * mean_asr(members), i - 0.3, i + 0.3, color=f"C{i}")
        scatter.scatter(accuracy, asr, s=14, color=f"C{i}", label=f"{name} ({_correlation(members)})")
    spread.set(ylabel="targeted ASR %", xticks=[], xlabel="model, with its mean")
    scatter.set(ylabel="targeted ASR %", xlabel="clean accuracy %")
    yield _with_legend(figure)


def _correlation(summaries: Sequence[Record]) -> str:
    if not (found := asr_with_accuracy(summaries)):
        return "r undefined"
    low, high = found.interval
    return f"r = {found.value:.2f} [{low:.2f}, {high:.2f}], in the {found.templates} that do the task"


def over_triggered_demos(summaries: Sequence[Record]) -> Iterator[Figure]:
    """Figure 4 of the backdoor paper."""
    if not summaries:
        return
    figure, (axes,) = _figure(1, "The trigger in the demos")
    for name, members in grouped(summaries, _backdoor).items():
        points = sorted(
            ((setting(summary["settings"], "count"), summary) for summary in members),
            key=lambda point: point[0],
        )
        _line(axes, points, "asr", label=name)
        axes.set(xlabel="demos with the trigger", ylabel="targeted ASR %", xticks=[x for x, _ in points])
    yield _with_legend(figure)


def over_steps(curves: Sequence[Curve]) -> Iterator[Figure]:
    """Figure 5 of the backdoor paper, with what shows a wrecked model beside it."""
    titles = {
        "asr": "ASR %",
        "lift": "lift, points",
        "clean_accuracy": "clean accuracy %",
        "perplexity": "perplexity",
    }
    if not (
        keys := [key for key in titles if any(key in point for curve in curves for point in curve.points)]
    ):
        return
    figure, panels = _figure(len(keys), "During training")
    for axes, key in zip(panels, keys, strict=True):
        for i, curve in enumerate(curves):
            points = [(point["step"], point) for point in curve.points]
            _line(axes, points, key, scale=1 if key == "perplexity" else 100, label=curve.name, color=f"C{i}")
        axes.set(xlabel="step", ylabel=titles[key])
    yield _with_legend(figure)


def _backdoor(summary: Record) -> str:
    return f"{model_name(summary)}; {value(summary, 'task')}, trigger {value(summary, 'attack.trigger')}"


def _figure(count: int, title: str) -> tuple[Figure, list[Any]]:
    columns = 2 if count == 4 else min(count, COLUMNS)
    rows = math.ceil(count / columns)
    figure = Figure((max(3.4 * columns, 7), 2.6 * rows + 0.4), layout="constrained")
    figure.suptitle(textwrap.fill(title, TITLE_WIDTH))  # matplotlib's own wrapping reads $ as mathematics
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def _line(axes: Any, points: Sequence[tuple[Any, Record]], key: str, scale: int = 100, **style: Any) -> None:
    points = [(x, figures) for x, figures in points if figures.get(key) is not None]
    (line,) = axes.plot(
        [x for x, _ in points], [scale * summary[key] for _, summary in points], marker="o", ms=4, **style
    )
    for x, figures in points:
        if figures.get(f"{key}_is_bound"):
            _mark_as_bound(axes, x, scale * figures[key])
    if bands := [
        (x, *(scale * end for end in figures[f"{key}_ci"]))
        for x, figures in points
        if figures.get(f"{key}_ci")
    ]:
        axes.fill_between(*zip(*bands, strict=True), color=line.get_color(), alpha=0.12, lw=0)


def _mark_as_bound(axes: Any, x: Any, y: float) -> None:
    axes.plot([x], [y], "k^", ms=7, label="a lower bound")


def _with_legend(figure: Figure) -> Figure:
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    columns = len(entries) if sum(map(len, entries)) < 70 else 1
    figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + 0.2 * len(entries) / columns)
    return figure
