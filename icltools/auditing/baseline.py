"""An earlier audit, and how today's compares with it on the rows that both have."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from icltools.attacks.trial import Edits
from icltools.auditing.evidence import AttackedRow, Evidence
from icltools.auditing.gate import FINAL
from icltools.core.errors import UserError
from icltools.core.jsonl import Reader, Record
from icltools.core.paired import Change
from icltools.core.traits import THREATS
from icltools.data.records import run_of
from icltools.data.row import Edit
from icltools.results.outcome import Outcome, key_of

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
        self._outcomes = {
            name: [Outcome.of(record) for record in Reader(path) if record.keys() & {"pred", "error"}]
            for name, path in paths.items()
            if path.is_file()
        }
        if not any(self._outcomes.values()):
            raise UserError(f"--baseline {folder} holds no audit; give the folder that `icl audit` wrote")

    @property
    def clean_answers(self) -> dict[str, bool]:
        """By each row's key, whether its clean answer was right."""
        outcomes = [outcome for own in self._outcomes.values() for outcome in own]
        # An attack on a noisy system asks again after a wrong clean answer, which would flatter it.
        if any(run_of(outcome.record).get("disagreements") for outcome in outcomes):
            outcomes = self._outcomes.get("accuracy", [])
        return {outcome.key: outcome.was_right for outcome in outcomes}

    def rows(self, threat: str) -> dict[str, AttackedRow]:
        return {row.key: row for row in Evidence.of(self._outcomes.get(threat, ())).rows}

    def successes(self, threat: str, recipe: str, rows: Sequence[Record]) -> dict[str, Edits]:
        """The edits with which a recipe broke each of today's rows, by that row's id."""
        edits = {
            outcome.key: tuple(Edit(**edit) for edit in outcome.attack["edits"])
            for outcome in self._outcomes.get(threat, ())
            if outcome.is_broken and outcome.attack["recipe"] == recipe
        }
        return {str(row["id"]): edits[key] for row in rows if (key := key_of(row)) in edits}


def compared(now: Evidence, then: Mapping[str, AttackedRow]) -> Comparison:
    shared = [(then[row.key], row) for row in now.counted if row.key in then and then[row.key].counts]
    clear = [(old.broken, new.broken) for old, new in shared if not (old.unknown or new.unknown)]
    change, kinds = Change.of(clear), Counter((before > 0, after > 0) for before, after in clear)
    perhaps = len([new for old, new in shared if old.unknown and new.broken > old.broken])
    return Comparison(
        rows=len(clear),
        mended=kinds[True, False],
        remain=kinds[True, True],
        new=kinds[False, True],
        p=change.p_of_rise,
        may_be_worse=Change(change.rose + perhaps, change.fell).p_of_rise <= FINAL,
        is_less_clear=Change.of((old.at_worst, new.at_worst) for old, new in shared).p_of_rise <= FINAL,
    )
