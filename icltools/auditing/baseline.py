"""An earlier audit, and how today's compares with it on the rows that both have."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from icltools.attacks.attempt import Edits
from icltools.auditing.evidence import RowResult, clean_answers, is_broken, row_key, row_result
from icltools.auditing.gate import FINAL
from icltools.basics.binomial import chance_of_at_least
from icltools.basics.errors import UserError
from icltools.basics.grouping import grouped
from icltools.parts.traits import THREATS
from icltools.records.edit import Edit
from icltools.records.jsonl import Reader, Record
from icltools.records.setup import run_of

FEWEST_SHARED = 20
"""On fewer rows, a comparison would miss even a large loss."""


@dataclass(frozen=True)
class Comparison:
    rows: int
    """Those that were right when clean in both audits, and whose attacks showed their outcome in both."""
    mended: int
    remain: int
    new: int
    p: float
    """Of a sign test on the rows that got worse or better."""
    may_be_worse: bool
    """Whether it is worse if the baseline's unclear attacks had all failed."""
    is_less_clear: bool
    """Whether it is worse if each unclear attack counts as a success, as when it has begun to crash."""

    @property
    def is_worse(self) -> bool:
        return self.p <= FINAL


class Baseline:
    def __init__(self, folder: Path) -> None:
        paths = {name: folder / f"{name}.jsonl" for name in (*THREATS, "accuracy")}
        self._records = {
            name: [record for record in Reader(path) if record.keys() & {"pred", "error"}]
            for name, path in paths.items()
            if path.is_file()
        }
        if not any(self._records.values()):
            raise UserError(f"--baseline {folder} holds no audit; give the folder that `icl audit` wrote")

    @property
    def clean_answers(self) -> dict[str, bool]:
        records = [record for records in self._records.values() for record in records]
        # An attack on a noisy system asks again after a wrong clean answer, which would flatter it.
        is_noisy = any(run_of(record).get("disagreements") for record in records)
        return clean_answers(self._records.get("accuracy", ()) if is_noisy else records)

    def rows(self, threat: str) -> dict[str, RowResult]:
        by_row = grouped(self._records.get(threat, ()), row_key)
        return {key: row_result(records) for key, records in by_row.items()}

    def successes(self, threat: str, recipe: str, rows: Sequence[Record]) -> dict[str, Edits]:
        """The edits with which a recipe broke each of today's rows, by that row's id."""
        edits = {
            row_key(record): tuple(Edit(**edit) for edit in record["attack"]["edits"])
            for record in self._records.get(threat, ())
            if is_broken(record) and record["attack"]["recipe"] == recipe
        }
        return {str(row["id"]): edits[key] for row in rows if (key := row_key(row)) in edits}


def compared(now: Sequence[RowResult], then: Mapping[str, RowResult]) -> Comparison:
    shared = [row for row in now if row.is_right and row.key in then and then[row.key].is_right]
    pairs = [
        (then[row.key].broken, row.broken) for row in shared if not (row.unknown or then[row.key].unknown)
    ]
    worse, better = _worse_and_better(pairs)
    changes = Counter((before > 0, after > 0) for before, after in pairs)
    p = chance_of_at_least(worse, worse + better, 0.5)
    perhaps = len([row for row in shared if then[row.key].unknown and row.broken > then[row.key].broken])
    may_be_worse = chance_of_at_least(worse + perhaps, worse + perhaps + better, 0.5) <= FINAL
    rose, fell = _worse_and_better([(then[row.key].at_worst, row.at_worst) for row in shared])
    is_less_clear = chance_of_at_least(rose, rose + fell, 0.5) <= FINAL
    counts = changes[True, False], changes[True, True], changes[False, True]
    return Comparison(len(pairs), *counts, p, may_be_worse, is_less_clear)


def _worse_and_better(pairs: Sequence[tuple[float, float]]) -> tuple[int, int]:
    return sum(after > before for before, after in pairs), sum(after < before for before, after in pairs)
