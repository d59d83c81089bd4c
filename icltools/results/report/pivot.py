"""A pivot as a table, and in the layout of a paper."""

from icltools.core.jsonl import Record
from icltools.results.pivot import Pivot, largest
from icltools.results.report.tables import Table, latex_comments, latex_row, notes, percent


def pivot_table(pivot: Pivot) -> Table:
    rows = []
    for (head, cells), figures in zip(pivot.rows.items(), pivot.figures(), strict=True):
        asrs = [_cell(cells.get(column), "asr") for column in pivot.columns]
        average = percent({**figures, "average_is_bound": "lower_bounds" in figures}, "average")
        rows.append([*head, _cell(largest(cells), "clean_accuracy"), *asrs, average])
    return Table([*pivot.names, "clean", *pivot.columns, "average"], rows)


def pivot_notes(pivot: Pivot) -> list[str]:
    summaries, warnings = [], []
    for head, cells in pivot.rows.items():
        for column, summary in cells.items():
            summaries.append(summary)
            warnings += [f"† {' '.join(head)}, {column}: {warning}" for warning in summary["warnings"]]
    sizes = " or ".join(map(str, sorted({summary["n"] for summary in summaries})))
    content = f"percentages, on {sizes} records; `clean` is the accuracy, and the other columns are ASRs"
    return [content, *warnings, *notes(summaries)]


def pivot_latex(pivot: Pivot) -> str:
    """Each interval stands under its figure, so that seven attacks fit a page."""
    table, heads = pivot_table(pivot), len(pivot.names)
    body = []
    for row in table.rows:
        figures, intervals = zip(*(cell.partition(" [")[::2] for cell in row[heads:]), strict=True)
        below = latex_row([*[""] * heads, *(f"[{interval}" if interval else "" for interval in intervals)])
        body += [latex_row([*row[:heads], *figures]), below.replace("& {[}", r"& \scriptsize{[}")]
    opening = rf"\begin{{tabular}}{{{'l' * heads}{'c' * (len(table.header) - heads)}}}"
    comments = latex_comments([r"needs \usepackage{booktabs}", *pivot_notes(pivot)])
    top = [opening, r"\toprule", latex_row(table.header), r"\midrule"]
    return "\n".join([*comments, *top, *body, r"\bottomrule", "\\end{tabular}\n"])


def _cell(summary: Record | None, key: str) -> str:
    if not summary:
        return ""
    figure, bracket, interval = percent({**summary, f"{key}_sd": None}, key).partition(" [")
    dagger = "†" if key == "asr" and summary["warnings"] else ""
    return (figure or "undefined") + dagger + bracket + interval
