"""`asr --pivot`: the ASR of each attack on each system, as a paper prints it."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from icltools.errors import UserError
from icltools.metrics.settings import resolve
from icltools.records.jsonl import Record
from icltools.report.columns import group_columns
from icltools.report.tables import Table, free_name, latex_comments, latex_row, notes, percent
from icltools.report.titles import grouped, value

OWN_COLUMNS = ("clean", "clean_accuracy", "average")


@dataclass(frozen=True)
class Pivot:
    names: list[str]
    """The settings that tell the rows apart."""
    columns: list[str]
    rows: dict[tuple[str, ...], dict[str, Record]]

    @classmethod
    def of(cls, summaries: Sequence[Record], keys: Sequence[str]) -> "Pivot":
        if len(keys) != 2:
            raise UserError(
                "--pivot takes the setting of the rows and that of the columns, as in method,recipe"
            )
        if absent := [key for key in keys if not any(resolve(each["settings"], key) for each in summaries)]:
            raise UserError(
                f"--pivot {absent[0]}: no such setting; there are {', '.join(summaries[0]['settings'])}"
            )
        if not all("asr" in each for each in summaries):
            raise UserError("--pivot needs attacked records alone")
        rows, columns = ([value(each, key) for each in summaries] for key in keys)

        def follows(values: Sequence[str], other: Sequence[str]) -> bool:
            return len(set(zip(other, values, strict=True))) == len(set(other))

        # A setting that goes with neither of the two, such as the task, gives rows of its own.
        more = {
            k: v
            for k, v in group_columns(summaries).items()
            if not follows(v, columns) and not follows(v, rows)
        }
        heads = list(zip(*more.values(), rows, strict=True))
        if len(set(zip(heads, columns, strict=True))) < len(summaries):
            raise UserError("--pivot: two groups fall in one cell; merge them with --over, or pass only one")
        names = [free_name(name, OWN_COLUMNS, "group.") for name in (*more, keys[0])]
        taken = {*OWN_COLUMNS, *names}
        columns = [
            free_name(column, taken.union(columns), f"{keys[1]}=") if column in taken else column
            for column in columns
        ]
        lines = grouped(zip(heads, columns, summaries, strict=True), lambda each: each[0])
        cells = {head: {column: each for _, column, each in line} for head, line in lines.items()}
        return cls(names, list(dict.fromkeys(columns)), cells)

    def figures(self) -> list[Record]:
        """A row's clean accuracy is that of its largest group. A row that lacks a cell has no average."""
        rows = []
        for head, cells in self.rows.items():
            asrs: Record = {column: cells.get(column, {}).get("asr") for column in self.columns}
            mean = None if None in asrs.values() else fmean(asrs.values())
            clean = _largest(cells)["clean_accuracy"]
            rows.append(
                {**dict(zip(self.names, head, strict=True)), "clean_accuracy": clean, **asrs, "average": mean}
            )
        return rows

    def table(self) -> Table:
        rows = [
            [
                *head,
                _cell(_largest(cells), "clean_accuracy"),
                *(_cell(cells.get(c), "asr") for c in self.columns),
                percent(row, "average"),
            ]
            for (head, cells), row in zip(self.rows.items(), self.figures(), strict=True)
        ]
        return Table([*self.names, "clean", *self.columns, "average"], rows)

    def notes(self) -> list[str]:
        every = [(head, column, each) for head, cells in self.rows.items() for column, each in cells.items()]
        warned = [
            f"† {' '.join(head)}, {column}: {text}"
            for head, column, each in every
            for text in each["warnings"]
        ]
        sizes = sorted({each["n"] for _, _, each in every})
        return [
            f"percentages, on {' or '.join(map(str, sizes))} records",
            *warned,
            *notes([each for _, _, each in every]),
        ]

    def latex(self) -> str:
        """Each interval stands under its figure, so that seven attacks fit a page."""
        table, heads = self.table(), len(self.names)
        body = []
        for row in table.rows:
            figures, intervals = zip(*(cell.partition(" [")[::2] for cell in row[heads:]), strict=True)
            small = latex_row([*[""] * heads, *(each and f"[{each}" for each in intervals)])
            body += [latex_row([*row[:heads], *figures]), small.replace("& {[}", r"& \scriptsize{[}")]
        opening = rf"\begin{{tabular}}{{{'l' * heads}{'c' * (len(table.header) - heads)}}}"
        lines = [
            opening,
            r"\toprule",
            latex_row(table.header),
            r"\midrule",
            *body,
            r"\bottomrule",
            "\\end{tabular}\n",
        ]
        return "\n".join([*latex_comments([r"needs \usepackage{booktabs}", *self.notes()]), *lines])


def _largest(cells: dict[str, Record]) -> Record:
    return max(cells.values(), key=lambda each: each["n"])


def _cell(summary: Record | None, key: str) -> str:
    if not summary:
        return ""
    figure, bracket, interval = percent({**summary, f"{key}_sd": None}, key).partition(" [")
    return (figure or "undefined") + "†" * (key == "asr" and bool(summary["warnings"])) + bracket + interval
