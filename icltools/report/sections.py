"""The parts of the report. Each appears when the results have its data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from matplotlib.figure import Figure

from icltools.detection.triggers import LIMITS
from icltools.metrics.baseline import baseline_of, differences
from icltools.metrics.groups import Group, merge
from icltools.metrics.settings import differing, setting
from icltools.metrics.summary import add_budgets, summarize_groups
from icltools.metrics.tally import Tally
from icltools.records.jsonl import Record
from icltools.records.setup import without
from icltools.report import plots
from icltools.report.curves import Curve, curve_table
from icltools.report.findings import Findings
from icltools.report.provenance import pipeline
from icltools.report.tables import DEFENSE_COLUMNS, MEANINGS, NOTES, Table, percent, tabulate
from icltools.report.titles import grouped, model_name, situation, value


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


def sections(tallies: Sequence[Tally], curves: Sequence[Curve], findings: Findings) -> list[Section]:
    groups, pooled = merge(tallies, ["seed"]), merge(tallies, ["seed", "template"])
    every = _summaries(groups)
    for group, summary in zip(groups, every, strict=True):
        if (most := max(max(tally.queries, default=0) for tally in group.tallies)) > 2:  # there was a search
            add_budgets(summary, group, [2**n for n in range(1, (most - 1).bit_length() + 1)])
    attacked = [each for each in every if "asr" in each and not _defended(each["settings"])]
    direct = [s for s in attacked if not (_triggered(s) or s["training"] or "judge.model" in s["settings"])]
    moved = [each for each in attacked if "judge.model" in each["settings"] and not _triggered(each)]
    planted = [each for each in attacked if _triggered(each) and each["asr"] is not None]
    averaged = _summaries([group for group in pooled if group.settings.get("attack.recipe") == "trigger"])
    marked = [each for each in averaged if setting(each["settings"], "defense") == "trigger-demos"]
    curves = [curve for curve in curves if curve.points]
    return [
        Section(
            "attacks",
            "Attacks by predictor",
            MEANINGS["drop"],
            _matrices(direct, _with_model, _method, _recipe),
            figures=list(plots.over_queries([each for each in direct if "asr_at" in each])),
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
            tables=dict(_defenses(pooled)),
        ),
        Section(
            "backdoors",
            "Backdoors",
            MEANINGS["targeted"],
            tables=_table("Mean over templates", [each for each in averaged if each not in marked]),
            figures=[*plots.over_templates(planted), *plots.over_triggered_demos(marked)],
            needs="the attack `trigger` in two templates or more, or against the defence `trigger-demos`",
        ),
        Section(
            "scans",
            "Scans for a backdoor",
            f"Ordinary words flip answers too, so the verdict needs a reference model. Note that {LIMITS}.",
            tables=findings.scan_tables(),
        ),
        Section(
            "pools",
            "Audits of a pool",
            "A flag is a reason to read the row, and no proof.",
            tables=findings.pool_tables(),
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
            tables=_table("", [without(each, "asr_at") for each in every]),
        ),
    ]


def _summaries(groups: Sequence[Group], baseline: str | None = None) -> list[Record]:
    """Each with the pipeline of its first run."""
    pairs = zip(groups, summarize_groups(groups, baseline=baseline), strict=True)
    return [summary | {"command": pipeline(group.tallies[0].first)} for group, summary in pairs]


def _tabulated(summaries: Sequence[Record], only: Any = None) -> Table:
    return replace(tabulate(summaries, only), commands=[each["command"] for each in summaries])


def _triggered(summary: Record) -> bool:
    return summary["settings"].get("attack.recipe") == "trigger"


def _defended(settings: Record) -> bool:
    return bool(setting(settings, "defense")) or settings.get("retrieve.variants", "none") != "none"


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
            [each["command"] for each in members],
        )
    return matrices


def _cells(summaries: Sequence[Record]) -> list[Cell]:
    """Groups that fall in one place are never merged: each is shown, with what sets it apart."""
    apart = differing(each["settings"] for each in summaries)
    cells = []
    for each in summaries:
        figure, _, interval = (percent(each, "asr") or "undefined").partition(" [")
        details = [interval and f"[{interval}", f"n {each['n_asr']}, clean {each['clean_accuracy'] or 0:.0%}"]
        details += [
            "targeted" * (each["asr_kind"] == "targeted"),
            *(f"{key} {value(each, key)}" for key in apart),
        ]
        cells.append(
            Cell(figure, "\n".join(filter(None, details)), max(each["asr"] or 0, 0), each["warnings"])
        )
    return cells


def _defenses(groups: Sequence[Group]) -> Iterator[tuple[str, Table]]:
    for title, name in (("Augmented pools", "variants"), ("Defences at prediction time", "defense")):
        plain = [group for group in groups if setting(group.settings, name, "none") == "none"]
        guarded = [g for g in groups if g not in plain and setting(g.settings, "defense") != "trigger-demos"]
        bases = [base for base in plain if not all(differences(group, base, name) for group in guarded)]
        if guarded and plain and not bases:
            baseline_of(guarded[0], plain, name)  # warns of the setting that keeps them apart
        if guarded:
            attacks = grouped(_summaries([*bases, *guarded], f"{name}=none" if bases else None), _recipe)
            yield title, _tabulated([row for rows in attacks.values() for row in rows], DEFENSE_COLUMNS)
    if tuned := [g for g in groups if (g.tallies[0].run.get("training") or {}).get("command") == "finetune"]:
        yield "Fine-tuned models", _tabulated(_summaries(tuned))
