"""`asr --pivot`: the ASR of each attack on each system, as a matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from icltools.core.errors import UserError
from icltools.core.jsonl import Record
from icltools.results.columns import free_name, group_columns, value
from icltools.results.settings import resolve

OWN_COLUMNS = ("clean", "clean_accuracy", "average")


@dataclass(frozen=True)
class Pivot:
    names: list[str]
    """The settings that tell the rows apart."""
    columns: list[str]
    rows: dict[tuple[str, ...], dict[str, Record]]
    """By a row's values of those settings: the summary in each of its columns."""

    @classmethod
    def of(cls, summaries: Sequence[Record], keys: Sequence[str]) -> "Pivot":
        """`keys` are the setting of the rows and that of the columns."""
        _check(summaries, keys)
        rows, columns = ([value(summary, key) for summary in summaries] for key in keys)
        # A setting that goes with neither of the two, such as the task, gives rows of its own.
        further = {
            name: values
            for name, values in group_columns(summaries).items()
            if not _follows(values, columns) and not _follows(values, rows)
        }
        heads = list(zip(*further.values(), rows, strict=True))
        if len(set(zip(heads, columns, strict=True))) < len(summaries):
            raise UserError("--pivot: two groups fall in one cell; merge them with --over, or pass only one")
        names = [free_name(name, OWN_COLUMNS, "group.") for name in (*further, keys[0])]
        taken = {*OWN_COLUMNS, *names}
        titles = [
            free_name(column, taken.union(columns), f"{keys[1]}=") if column in taken else column
            for column in columns
        ]
        cells: dict[tuple[str, ...], dict[str, Record]] = {}
        for head, title, summary in zip(heads, titles, summaries, strict=True):
            cells.setdefault(head, {})[title] = summary
        return cls(names, list(dict.fromkeys(titles)), cells)

    def figures(self) -> list[Record]:
        """A row's clean accuracy is that of its largest group. A row that lacks a cell has no average."""
        rows = []
        for head, cells in self.rows.items():
            asrs: Record = {column: cells.get(column, {}).get("asr") for column in self.columns}
            average = None if None in asrs.values() else fmean(asrs.values())
            clean = largest(cells)["clean_accuracy"]
            row = {
                **dict(zip(self.names, head, strict=True)),
                "clean_accuracy": clean,
                **asrs,
                "average": average,
            }
            if bounds := [column for column, summary in cells.items() if summary.get("asr_is_bound")]:
                row["lower_bounds"] = [*bounds, "average"]
            rows.append(row)
        return rows


def largest(cells: Mapping[str, Record]) -> Record:
    return max(cells.values(), key=lambda summary: summary["n"])


def _check(summaries: Sequence[Record], keys: Sequence[str]) -> None:
    if len(keys) != 2:
        raise UserError("--pivot takes the setting of the rows and that of the columns, as in method,recipe")
    for key in keys:
        if not any(resolve(summary["settings"], key) for summary in summaries):
            raise UserError(
                f"--pivot {key}: no such setting; there are {', '.join(summaries[0]['settings'])}"
            )
    if not all("asr" in summary for summary in summaries):
        raise UserError("--pivot needs attacked records alone")


def _follows(values: Sequence[str], other: Sequence[str]) -> bool:
    """Whether each of the `other` values always comes with the same one of `values`."""
    return len(set(zip(other, values, strict=True))) == len(set(other))
