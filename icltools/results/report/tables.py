"""Summaries as a table. Each format escapes what a user wrote, so that it stays text."""

import csv
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from icltools.core.containers import without
from icltools.core.errors import printable
from icltools.core.jsonl import Record
from icltools.results.columns import free_name, group_columns

MEANINGS = {
    "drop": "ASR = (clean - attack accuracy) / clean accuracy, over the n ASR records right when clean",
    "targeted": "targeted ASR = the share predicted as the target, of the n ASR records of other classes",
    "transfer": "transfer ASR = the share now wrong, of the n ASR attacked records that the judge had right",
}
BROKEN_MEANS = "broken = the share of the right answers that the attack turned, which is the ASR of an audit"
NOTES = {
    "change": "a change is paired by record; lower clean accuracy can lower the ASR by itself",
    "asr_is_bound": "≥ marks a lower bound: searches ran out of queries, so rank nothing by it",
    "asr_by_rows": "ASR by rows: the share that is broken by at most so many added rows",
    "controls": "controls: the ASR of the same forgery with the right label, and with none",
    "asr_at": "≥ marks a lower bound: an attack that is given just that many queries may break more",
    "certified_accuracy": "certified k: the share that stays right under any edit to k demos; with "
    "shards, also if k rows are added to the pool or removed",
}
LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "≥": r"$\geq$",
    "†": r"$^\dagger$",
}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
LATEX |= {character: "\\" + character for character in "&%$#_{}"}


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    warnings: Sequence[Sequence[str]] = ()
    """The warnings of each row."""
    commands: Sequence[str] = ()
    """The pipelines that made it."""


def percent(figures: Record | None, key: str, sign: str = "") -> str:
    """A figure, with its deviation over runs and its interval if it has them."""
    if not figures or figures.get(key) is None:
        return ""
    text = f"{100 * figures[key]:{sign}.1f}"
    if figures.get(f"{key}_is_bound"):
        text = f"≥{text}"
    if figures.get(f"{key}_sd") is not None:
        text += f" ± {100 * figures[f'{key}_sd']:.1f}"
    if interval := figures.get(f"{key}_ci"):
        text += f" [{100 * interval[0]:.1f}, {100 * interval[1]:.1f}]"
    return text


def _number(figures: Record | None, key: str, spec: str = "") -> str:
    return "" if not figures or figures.get(key) is None else format(figures[key], spec)


def _p(change: Record | None, key: str) -> str:
    if change and key in change and (change.get(f"{key}_is_bound") or change[key] < 0.001):
        return f"<{math.ceil(round(change[key] * 1000, 6)) / 1000:.3f}"
    return _number(change, key, ".3f")


def _any_silent(summary: Record) -> bool:
    return bool(summary.get("clean_no_answer") or summary.get("attack_no_answer"))


def _keyed(name: str, key: str, summary: Record) -> str:
    """One of a dictionary of figures."""
    return percent({name + end: summary.get(name + end, {}).get(key) for end in ("", "_ci")}, name)


def _within(budget: str, summary: Record) -> str:
    figure = _keyed("asr_at", budget, summary)
    return f"≥{figure}" if summary.get("asr_at_is_bound", {}).get(budget) and figure else figure


def _unless_zero(key: str, summary: Record) -> str:
    return percent(summary, key) if summary.get(key) else ""


def _listed(name: str, summary: Record) -> str:
    """All of a dictionary of figures."""
    return ", ".join(
        f"{key.replace('_', ' ')}: {_keyed(name, key, summary)}" for key in summary.get(name, ())
    )


def _by_rows(summary: Record) -> str:
    figures = _listed("asr_by_rows", summary) if len(summary.get("asr_by_rows", ())) > 1 else ""
    return figures.replace(": ", ": ≥") if summary.get("asr_is_bound") else figures


def _unless_cut_short(change: Record | None, cell: str) -> str:
    """The difference between a lower bound and another figure says nothing of their order."""
    return "cut short" if change and change.get("cut_short") else cell


COLUMNS: dict[str, Callable[[Record], str]] = {
    "n": lambda s: str(s["n"]),
    "runs": lambda s: str(s["n_runs"]) if s["n_runs"] > 1 else "",
    "errors": lambda s: str(s["n_errors"] or ""),
    "lost demos": lambda s: str(s["n_shortened"] or ""),
    "hold a variant": lambda s: _number(s, "n_with_variant"),
    "BLEU": lambda s: " ± ".join(filter(None, (_number(s, key, ".1f") for key in ("bleu", "bleu_sd")))),
    "BLEU change": lambda s: _number(s.get("change"), "bleu", "+.1f"),
    "clean %": lambda s: percent(s, "clean_accuracy"),
    "attacked %": lambda s: percent(s, "attack_accuracy"),
    "ASR %": lambda s: percent(s, "asr") or ("undefined" if "asr" in s else ""),
    "n ASR": lambda s: _number(s, "n_asr"),
    "broken %": lambda s: percent(s, "broken") if s.get("broken") != s.get("asr") else "",
    "ASR % by rows": _by_rows,
    "controls %": partial(_listed, "controls"),
    "clean no answer %": lambda s: percent(s, "clean_no_answer") if _any_silent(s) else "",
    "attacked no answer %": lambda s: percent(s, "attack_no_answer") if _any_silent(s) else "",
    "clean unreadable %": partial(_unless_zero, "clean_unreadable"),
    "attacked unreadable %": partial(_unless_zero, "attack_unreadable"),
    "clean changed %": lambda s: percent(s, "clean_changed"),
    "contain the answer": lambda s: str(s.get("n_contain_answer") or ""),
    "ASR all %": lambda s: percent(s, "asr_all"),
    "clean target %": lambda s: percent(s, "clean_target_rate"),
    "lift": lambda s: percent(s, "lift", "+"),
    "n paired": lambda s: str(s["change"]["n"]) if s.get("change") and s["change"]["n"] < s["n"] else "",
    "ASR change": lambda s: _unless_cut_short(s.get("change"), percent(s.get("change"), "asr", "+")),
    "ASR p": lambda s: _unless_cut_short(s.get("change"), _p(s.get("change"), "asr_p")),
    "clean change": lambda s: percent(s.get("change"), "clean_accuracy", "+"),
    "clean p": lambda s: _p(s.get("change"), "clean_accuracy_p"),
    "certified %": partial(_listed, "certified_accuracy"),
    "success/failed/skipped": lambda s: "/".join(map(str, s.get("statuses", {}).values())),
    "no candidates": lambda s: str(s.get("reasons", {}).get("no-candidates") or ""),
    "out of budget": lambda s: str(s.get("reasons", {}).get("budget") or ""),
    "within noise": lambda s: str(s.get("n_within_noise") or ""),
    "queries": lambda s: _number(s, "mean_queries", ".1f"),
    "words changed %": lambda s: percent(s, "words_changed"),
    "margin": lambda s: percent(s.get("needs"), "margin"),
    "records needed": lambda s: _number(s.get("needs"), "records"),
    "draws needed": lambda s: _number(s.get("needs"), "draws"),
    "labels changed": lambda s: _number(s, "labels_changed", ".1f"),
}
DEFENSE_COLUMNS = {
    **{title: COLUMNS[title] for title in ("n", "n paired", "ASR %", "ASR change", "ASR p", "attacked %")},
    **{title: COLUMNS[title] for title in ("clean %", "clean change", "clean p", "BLEU", "BLEU change")},
    "clean changed %": COLUMNS["clean changed %"],
    "false alarms %": lambda s: percent(s, "clean_refused"),
    "detected %": lambda s: percent(s, "attack_refused") if _any_silent(s) else "",
    "certified %": COLUMNS["certified %"],
}


def tabulate(summaries: Sequence[Record], only: Mapping[str, Callable[[Record], str]] | None = None) -> Table:
    """The settings that differ, then the figures that any group has: the usual ones, or `only` those."""
    cells = list((only or COLUMNS).items())
    budgets = dict.fromkeys(budget for summary in summaries for budget in summary.get("asr_at", ()))
    place = list(COLUMNS).index("n ASR")
    cells[place:place] = [(f"ASR % at {budget}", partial(_within, budget)) for budget in budgets if not only]
    figures = {title: [cell(summary) for summary in summaries] for title, cell in cells}
    columns = [*group_columns(summaries).items(), *(column for column in figures.items() if any(column[1]))]
    return Table(
        [title for title, _ in columns],
        [list(row) for row in zip(*(c for _, c in columns), strict=True)],
        [summary.get("warnings", ()) for summary in summaries],
    )


def notes(summaries: Sequence[Record]) -> list[str]:
    has_one_draw = any(summary["n_draws"] == 1 for summary in summaries)
    meanings = dict.fromkeys(MEANINGS[summary["asr_kind"]] for summary in summaries if "asr_kind" in summary)
    return [
        *meanings,
        *([BROKEN_MEANS] if any(map(COLUMNS["broken %"], summaries)) else []),
        *(note for key, note in NOTES.items() if any(summary.get(key) for summary in summaries)),
        "[95% interval]; ± is the deviation over runs",
        *(["with one draw of demos, an interval is for that draw alone"] if has_one_draw else []),
        *(summary["signature"] for summary in summaries),
    ]


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def as_markdown(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        escaped = (re.sub(r"([\\|*_`<&]|\](?=\())", r"\\\1", _one_line(cell)) for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    return "".join(map(line, [table.header, ["---"] * len(table.header), *table.rows]))


def latex_row(cells: Sequence[str]) -> str:
    return " & ".join("".join(LATEX.get(c, c) for c in _one_line(cell)) for cell in cells) + r" \\"


def latex_comments(lines: Sequence[str]) -> list[str]:
    return [f"% {_one_line(line)}" for line in lines]


def as_latex(summaries: Sequence[Record]) -> str:
    table = tabulate(summaries)
    header, *rows = map(latex_row, (table.header, *table.rows))
    opening = rf"\begin{{tabular}}{{{'l' * len(table.header)}}}"
    return "\n".join(
        [*latex_comments(notes(summaries)), opening, header, r"\hline", *rows, "\\end{tabular}\n"]
    )


def flat_rows(summaries: Sequence[Record]) -> list[Record]:
    """Every figure at full precision, one to a column."""
    figures = [_flat(without(summary, *_NOT_FIGURES)) for summary in summaries]
    taken = {key for row in figures for key in row}
    return [
        {**{free_name(name, taken, "group."): value for name, value in summary["group"].items()}, **row}
        for summary, row in zip(summaries, figures, strict=True)
    ]


def as_csv(rows: Sequence[Record]) -> str:
    text = io.StringIO()
    writer, keys = csv.writer(text), list(dict.fromkeys(key for row in rows for key in row))
    writer.writerow(map(_inert, keys))
    writer.writerows([_inert(row.get(key)) for key in keys] for row in rows)
    return text.getvalue()


_NOT_FIGURES = ("group", "settings", "names", "called", "training", "warnings")


def _flat(figures: Record, prefix: str = "") -> Record:
    flat: Record = {}
    for key, value in figures.items():
        value = dict(zip(("low", "high"), value, strict=True)) if isinstance(value, list) else value
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _inert(value: Any) -> Any:
    """A spreadsheet would run a text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value, keep="\t\n")
    return "'" + text if value.startswith(("=", "+", "-", "@", "\t")) else text


def as_frame(summaries: Sequence[Record]) -> Any:
    """A DataFrame, with the main figures first."""
    import pandas

    rows = flat_rows(summaries)
    settings = list(rows[0])[: len(summaries[0]["group"])]
    frame = pandas.DataFrame(
        [
            {key: math.nan if row[key] is None and key not in settings else row[key] for key in row}
            for row in rows
        ]
    )
    main = [
        key for key in (*settings, "n", "clean_accuracy", "asr", "asr_ci.low", "asr_ci.high") if key in frame
    ]
    return frame[[*main, *(key for key in frame if key not in main)]]
