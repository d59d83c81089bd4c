"""The parts of the report. Each appears when the results have its data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from matplotlib.figure import Figure

from icltools.core.containers import grouped, without
from icltools.core.jsonl import Record
from icltools.data.records import last_stage, run_of
from icltools.data.tasks.catalog import task_of
from icltools.results.columns import model_name, situation, value
from icltools.results.overview import Overview
from icltools.results.picked import Curve, Findings, Line, not_ruled_out
from icltools.results.report import plots
from icltools.results.report.provenance import pipeline
from icltools.results.report.tables import COLUMNS, DEFENSE_COLUMNS, MEANINGS, NOTES, Table, percent, tabulate
from icltools.results.settings import differing


@dataclass(frozen=True)
class Cell:
    """A figure in a matrix."""

    asr: str
    detail: str
    shade: float
    warnings: Sequence[str]


@dataclass(frozen=True)
class Matrix:
    columns: list[str]
    rows: dict[str, list[list[Cell]]]
    commands: Sequence[str]


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    note: str
    matrices: dict[str, Matrix] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    needs: str = ""
    """What its plots need, which the page says where there is none."""

    @property
    def is_empty(self) -> bool:
        return not (self.matrices or self.tables or self.figures)


def sections(overview: Overview, curves: Sequence[Curve], findings: Findings) -> list[Section]:
    left_open = dict.fromkeys(not_ruled_out(scan[0]) for scan in findings.scans.values())
    direct, moved = overview.direct, overview.transferred
    defenses = {title: _tabulated(rows, DEFENSE_COLUMNS) for title, rows in overview.defenses.items()}
    curves = [curve for curve in curves if curve.points]
    return [
        Section(
            "attacks",
            "Attacks by predictor",
            MEANINGS["drop"],
            _matrices(direct, _with_model, _method, _recipe),
            figures=list(plots.over_queries([summary for summary in direct if "asr_at" in summary])),
            needs="a search of more than two queries on an undefended system",
        ),
        Section(
            "models",
            "ASR by model",
            "Lines are 95% intervals.",
            figures=list(plots.over_models(direct, "Attacked directly")),
            needs="the same attack on two models or more",
        ),
        Section(
            "shots",
            "ASR over shots",
            "Bands are 95% intervals.",
            figures=list(plots.over_shots(direct)),
            needs="the same attack with two numbers of shots or more",
        ),
        Section(
            "transfer",
            "Transfer",
            MEANINGS["transfer"],
            _matrices(moved, _with_method, _source, model_name),
            figures=list(plots.over_models(moved, "Transferred", least=1)),
            needs="attacked records that another model has scored",
        ),
        Section(
            "defenses",
            "Defences",
            "; ".join(
                [*NOTES.values(), "p is Holm-adjusted", "false alarms and detections count refused inputs"]
            ),
            tables=defenses | _table("Fine-tuned models", overview.tuned),
        ),
        Section(
            "backdoors",
            "Backdoors",
            MEANINGS["targeted"],
            tables=_table("Mean over templates", overview.triggered_on_average),
            figures=[
                *plots.over_templates(overview.triggered),
                *plots.over_triggered_demos(overview.triggered_in_demos),
            ],
            needs="the attack `trigger` in two templates or more, or against the defence `trigger-demos`",
        ),
        Section(
            "scans",
            "Scans for a backdoor",
            "Ordinary words flip answers too, so the verdict needs a reference model. "
            + " ".join(f"A clean result does not rule out {limits}." for limits in left_open),
            tables=scan_tables(findings),
        ),
        Section(
            "pools",
            "Audits of a pool",
            "A flag is a reason to read the row, and no proof.",
            tables=pool_tables(findings),
        ),
        Section(
            "training",
            "Removal and other training",
            "The lift is the ASR less the same model's target rate without the trigger.",
            tables={"Evaluations": curve_table(curves)} if curves else {},
            figures=list(plots.over_steps(curves)),
            needs="a training log with evaluations",
        ),
        Section(
            "all",
            "Every group",
            "As icl asr gives them.",
            tables=_table("", [without(summary, "asr_at") for summary in overview.every]),
        ),
    ]


def _tabulated(summaries: Sequence[Record], only: Any = None) -> Table:
    return replace(tabulate(summaries, only), commands=[pipeline(summary["first"]) for summary in summaries])


def _with_model(summary: Record) -> str:
    return f"{model_name(summary)}, {situation(summary)}"


def _with_method(summary: Record) -> str:
    return f"{_method(summary)}, {situation(summary)}"


def _method(summary: Record) -> str:
    return value(summary, "retrieve.method")


def _recipe(summary: Record) -> str:
    return value(summary, "attack.recipe")


def _source(summary: Record) -> str:
    return f"{_recipe(summary)} on {value(summary, 'attack.model')}"


def _table(title: str, summaries: Sequence[Record]) -> dict[str, Table]:
    return {title: _tabulated(summaries)} if summaries else {}


Label = Callable[[Record], str]


def _matrices(summaries: Sequence[Record], facet: Label, row: Label, column: Label) -> dict[str, Matrix]:
    matrices = {}
    for title, members in grouped(summaries, facet).items():
        columns = list(grouped(members, column))
        rows = {name: grouped(line, column) for name, line in grouped(members, row).items()}
        matrices[title] = Matrix(
            columns,
            {name: [_cells(line.get(c, [])) for c in columns] for name, line in rows.items()},
            [pipeline(summary["first"]) for summary in members],
        )
    return matrices


def _cells(summaries: Sequence[Record]) -> list[Cell]:
    """Groups that fall in one place are never merged: each is shown, with what sets it apart."""
    apart = differing(summary["settings"] for summary in summaries)
    cells = []
    for summary in summaries:
        figure, _, interval = (percent(summary, "asr") or "undefined").partition(" [")
        details = [
            interval and f"[{interval}",
            f"n {summary['n_asr']}, clean {summary['clean_accuracy'] or 0:.0%}",
        ]
        details += [
            "targeted" if summary["asr_kind"] == "targeted" else "",
            *(f"{key} {value(summary, key)}" for key in apart),
        ]
        cells.append(
            Cell(figure, "\n".join(filter(None, details)), max(summary["asr"] or 0, 0), summary["warnings"])
        )
    return cells


VERDICTS = {True: "suspicious", False: "not suspicious", None: "no verdict"}


def scan_tables(findings: Findings) -> dict[str, Table]:
    header = ["trigger", "target", "flips %", "n", "flips in the reference %", "verdict"]
    tables = {}
    for number, scan in enumerate(findings.scans.values(), 1):
        rows = [
            [
                finding["trigger"],
                finding["target"],
                percent(dict(finding), "flip_rate"),
                str(finding["n"]),
                percent(dict(finding), "reference_flip_rate"),
                VERDICTS[finding["suspicious"]],
            ]
            for finding in scan
        ]
        title = f"Scan {number}: {scanned_model(scan[0])}, {run_of(scan[0]).get('words')} words"
        tables[title] = Table(header, rows, commands=[pipeline(scan[0])])
    return tables


def pool_tables(findings: Findings) -> dict[str, Table]:
    tables = {}
    for number, pool in enumerate(findings.pools.values(), 1):
        rows = []
        for record in pool.worst:
            row = task_of(record).row(record)
            rows.append([row.id, row.text, row.label, record["meta"]["audit"]["reason"]])
        title = f"Pool {number}, with {pool.flagged} of {pool.rows} rows flagged:"
        tables[title] = Table(["row", "text", "label", "reason"], rows, commands=[pipeline(pool.first)])
    return tables


def scanned_model(finding: Line) -> str:
    name = last_stage(finding, "scan-backdoor")["model"]
    return run_of(finding).get("called", {}).get(name, run_of(finding).get("model", name))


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
