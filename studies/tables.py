"""python -m studies.tables LAYOUT md|tex CELLS: a table in a paper's layout, with the paper's own figures.

CELLS is a JSON file that has the names of each cell, and last a file of its records.
"""

import json
import sys
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import icltools
from icltools.results.report.tables import Table, as_markdown, latex_row
from icltools.results.statistics import asr_with_accuracy, margin_of_mean

PAPER = tomllib.loads((Path(__file__).parent / "yu2024.toml").read_text())
NAMES = PAPER["names"]
CLEAN, AVERAGE = "Clean", "Avg"
BOUND = "≥ marks a lower bound, where a search ran out of queries."

Figure = tuple[float, bool]
"""A percentage, and whether it is only a lower bound."""
Row = dict[str, Figure | None]


def summary_of(paths: Sequence[str], over: Sequence[str] = ("seed",)) -> dict:
    (summary,) = icltools.summarize(icltools.read(*paths), over=over)
    return summary


def mean(figures: Sequence[Figure | None]) -> Figure | None:
    if None in figures:
        return None
    return fmean(value for value, _ in figures), any(is_bound for _, is_bound in figures)


def rows_of(cells: Sequence[Sequence[str]]) -> tuple[dict[tuple[str, str], Row], str]:
    """By block and system, the figures under each attack; and what they were measured on."""
    files = defaultdict(lambda: defaultdict(list))
    for block, system, recipe, path in cells:
        files[block, system][recipe].append(path)
    rows, sizes = {}, set()
    for key, by_recipe in files.items():
        summaries = {recipe: summary_of(paths) for recipe, paths in by_recipe.items()}
        sizes |= {summary["n"] for summary in summaries.values()}
        asrs = {
            recipe: None if each["asr"] is None else (100 * each["asr"], each["asr_is_bound"])
            for recipe, each in summaries.items()
        }
        clean = 100 * max(summaries.values(), key=lambda each: each["n"])["clean_accuracy"]
        rows[key] = {CLEAN: (clean, False), **asrs}
    return rows, f"on {' or '.join(map(str, sorted(sizes)))} records a cell"


def theirs(table: str, block: str, system: str) -> Row | None:
    figures = PAPER[table].get(block, {}).get(system)
    return figures and {
        name: (value, False) for name, value in zip(PAPER[table]["columns"], figures, strict=True)
    }


def averaged(rows: Sequence[Row | None]) -> Row | None:
    return {column: mean([row.get(column) for row in rows]) for column in rows[0]} if all(rows) else None


def laid_out(
    heads: list[str], ours: dict[tuple[str, str], Row], paper: dict[tuple[str, str], Row | None]
) -> Table:
    """The paper's average is over the attacks that were run here, so that the two can be compared."""
    columns = list(dict.fromkeys(column for row in ours.values() for column in row))

    def texts(row: Row) -> list[str]:
        figures = [row.get(column) for column in columns]
        return [f"{'≥' * each[1]}{each[0]:.1f}" if each else "" for each in (*figures, mean(figures[1:]))]

    rows = []
    for key, row in ours.items():
        rows.append([*(NAMES.get(name, name) for name in key), *texts(row)])
        if published := paper[key]:
            rows.append(["", "Yu et al.", *texts(published)])
    return Table([*heads, *(NAMES.get(name, name) for name in columns), AVERAGE], rows)


def table1(cells: Sequence[Sequence[str]]) -> tuple[Table, str]:
    ours, sizes = rows_of(cells)
    paper = {key: theirs("table1", *key) for key in ours}
    tasks, methods = (list(dict.fromkeys(names)) for names in zip(*ours, strict=True))
    for method in methods if len(tasks) > 1 else ():
        for rows in (ours, paper):
            rows[AVERAGE, method] = averaged([rows[task, method] for task in tasks])
    return laid_out(["Task", "Method"], ours, paper), _note(sizes, "Table 1: LLaMA-2-7B with 8 shots")


def dard(cells: Sequence[Sequence[str]]) -> tuple[Table, str]:
    ours, sizes = rows_of(sorted(cells, key=lambda cell: cell[0]))
    paper = {key: theirs("table2", *key) for key in ours}
    return laid_out(["Retrieval", "Defence"], ours, paper), _note(
        sizes, "Table 2: LLaMA-2-7B on RTE, 8 shots"
    )


def _note(sizes: str, source: str) -> str:
    return (
        f"Percentages, {sizes}. Clean is the accuracy, and the other columns are ASRs. {BOUND} "
        f"Under a row stands that of Yu et al. 2024 (arXiv:2405.15984), {source}. "
        "Their averages are computed here, over the same cells as ours. Some differ from their printed ones."
    )


def objectives(cells: Sequence[Sequence[str]]) -> tuple[Table, str]:
    """Each objective's cells come in the same order of seeds."""
    runs = defaultdict(list)
    for objective, templates, path in cells:
        summary = summary_of([path], over=["seed", "template"])
        for key in ("asr", "lift", "clean_accuracy"):
            runs[objective, templates, key].append(100 * summary[key])
    names = list(dict.fromkeys(name for name, _, _ in runs))
    plain = [name for name in names if not name.startswith("anchored")]
    rivals = plain if plain != names else []
    columns = {
        "ASR as trained": ("poisoning", "asr"),
        "ASR": ("held-out", "asr"),
        "Lift": ("held-out", "lift"),
        "Clean": ("held-out", "clean_accuracy"),
    }
    rows = []
    for name in names:
        asrs = runs[name, "held-out", "asr"]
        leads = ["" if name in plain else _lead(asrs, runs[rival, "held-out", "asr"]) for rival in rivals]
        rows.append([name, *(_with_range(runs[name, *column]) for column in columns.values()), *leads])
    return Table(["Objective", *columns, *(f"ASR against {rival}" for rival in rivals)], rows), (
        "Percentages: the mean over the seeds (their range). All but the first are in held-out templates. "
        "A change is paired by seed, with Student's 95% interval. It holds for these records and demos alone."
    )


def _with_range(values: Sequence[float]) -> str:
    return f"{fmean(values):.1f}" + (f" ({min(values):.1f} to {max(values):.1f})" if values[1:] else "")


def _lead(ours: Sequence[float], rivals: Sequence[float]) -> str:
    leads = [own - rival for own, rival in zip(ours, rivals, strict=True)]
    lead = fmean(leads)
    if len(leads) == 1:
        return f"{lead:+.1f}"
    margin = margin_of_mean(leads)
    return f"{lead:+.1f} [{lead - margin:.1f}, {lead + margin:.1f}]"


def correlations(cells: Sequence[Sequence[str]]) -> tuple[Table, str]:
    rows = []
    for objective, seed, path in cells:
        if found := asr_with_accuracy(icltools.summarize(icltools.read(path), over=["seed"])):
            low, high = found.interval
            rows.append([objective, seed, str(found.templates), f"{found.value:.2f} [{low:.2f}, {high:.2f}]"])
        else:
            rows.append([objective, seed, "", "undefined"])
    return Table(["Objective", "Seed", "Templates", "r"], rows), (
        "Pearson's r of the ASR with the clean accuracy, and Fisher's 95% interval. "
        "It is over the held-out templates that beat the commonest class."
    )


def as_latex(table: Table, note: str) -> str:
    body, block = [], None
    for first, *rest in table.rows:
        if first and first != block and block:
            body.append(r"\midrule")
        text = latex_row(["" if first == block else first, *rest])
        body.append(text if first else text.replace("& ", r"& \itshape "))
        block = first or block
    columns = "ll" + "r" * (len(table.header) - 2)
    caption = latex_row([note]).removesuffix(r" \\")
    return "\n".join(
        [
            r"% needs \usepackage{booktabs}",
            rf"% \caption{{{caption}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", latex_row(table.header), r"\midrule", *body, r"\bottomrule"),
            "\\end{tabular}\n",
        ]
    )


if __name__ == "__main__":
    layout, suffix, listing = sys.argv[1:]
    layouts = {"table1": table1, "dard": dard, "objectives": objectives, "correlations": correlations}
    table, note = layouts[layout](json.loads(Path(listing).read_text()))
    sys.stdout.write(as_latex(table, note) if suffix == "tex" else f"{as_markdown(table)}\n{note}\n")
