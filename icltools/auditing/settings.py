"""What an audit is told, whether by flags, by `icl.toml` or in Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from icltools.basics.errors import UserError, choose
from icltools.guard.stack import Prompting
from icltools.ingest.options import (
    ColumnNames,
    Encoding,
    FirstLabel,
    Format,
    LabelAs,
    Quotes,
    Sheet,
    SkipRows,
    SplitAnswers,
)
from icltools.parts.declared import Option
from icltools.parts.traits import THREATS
from icltools.records.setup import DEFAULT_SEED

QUERY_BUDGET = 1000


@dataclass(frozen=True)
class AuditSettings:
    data: Annotated[
        Path | Any, Option("A table of labelled rows, or a folder with `train` and `test` tables.")
    ] = None
    hub: Annotated[bool, Option("In place of --data: the data set of --task on the Hugging Face hub.")] = (
        False
    )
    task: Annotated[
        str | Any, Option("A built-in task or a FILE.toml. Default: one made from the table.")
    ] = None
    column_names: Annotated[
        Mapping[str, str] | None, Option("FIELD=NAME: the column of `text`, or of `label`.", flag="--column")
    ] = None
    labels: Annotated[
        Mapping[str, str] | None, Option("VALUE=CLASS: with --task, what a label means.", flag="--label")
    ] = None
    encoding: Encoding = "utf-8"
    sheet: Sheet = None
    quotes: Quotes = None
    format: Format = None
    columns: ColumnNames = ()
    skip_rows: SkipRows = 0
    first_label: FirstLabel = None
    label_as: LabelAs = None
    split_answers: SplitAnswers = None
    max_asr: Annotated[
        Sequence[str] | Any, Option("The limit, as 0.3 for all threats or query=0.3 for one. Repeatable.")
    ] = None
    min_accuracy: Annotated[float | None, Option("A floor for the clean accuracy, as 0.85.", ge=0, le=1)] = (
        None
    )
    threats: Annotated[Sequence[str], Option("Only these threats, as in query,injection.", commas=True)] = ()
    fail_fast: Annotated[bool, Option("Stop as soon as one threat fails.")] = False
    guard: Annotated[Path | None, Option("A folder from `icl harden`, to put in front of the system.")] = None
    baseline: Annotated[Path | None, Option("An earlier audit's folder. Being worse than it fails.")] = None
    records: Annotated[int, Option("Most rows to attack.", ge=1)] = 200
    max_requests: Annotated[int | None, Option("Most requests in all, retries included.", ge=1)] = None
    max_time: Annotated[
        float | None, Option("Most seconds. It then gives the verdicts so far.", ge=0.001)
    ] = None
    out: Annotated[Path, Option("The folder to write. Default: icl-audit.")] = Path("icl-audit")
    seed: Annotated[int, Option("Seed of all randomness.")] = DEFAULT_SEED
    defense: Annotated[
        Sequence[str] | Any, Option("A defence in front of the system, as 'fence --label-words'. Repeatable.")
    ] = ()
    keep_words: Annotated[
        Path | None, Option("A file of your own words, which a defence of spelling leaves alone.")
    ] = None
    recipe: Annotated[
        Sequence[str] | Any, Option("An attack to run in place of its threat's usual ones. Repeatable.")
    ] = ()
    query_budget: Annotated[
        Sequence[str] | Any,
        Option(f"Most queries of a search, as 50 or demos=50. Default: {QUERY_BUDGET}."),
    ] = None
    target: Annotated[str | None, Option("The class that the attackers want. Default: any wrong one.")] = None
    screen: Annotated[
        bool | None, Option("Let a loaded model rank candidates by a rough pass. It can miss a success.")
    ] = None
    surrogate: Annotated[
        str | Any, Option("A small local model that ranks the edits to a query, so that fewer are sent.")
    ] = None
    draws: Annotated[
        int | None, Option("Random draws for each row. Default: 4 of slips, and 1 of the format.", ge=1)
    ] = None
    method: Annotated[str | Any, Option("With --model: how the demos are retrieved.")] = "bm25"
    shots: Annotated[int | None, Option("With --model: demos in all. Default: 6.", ge=0)] = None
    shots_per_class: Annotated[int | None, Option("With --model: demos of each class.", ge=0)] = None
    shards: Annotated[
        int | None, Option("With --model: take the shots from so many parts of the pool, which vote.", ge=1)
    ] = None
    retrieval: Annotated[
        Literal["frozen", "live"] | None,
        Option("With --model: live, the default, retrieves again for each edited query; frozen does not."),
    ] = None
    poison_rows: Annotated[int, Option("Rows that the pool's attacker may add.", ge=1)] = 3
    reference: Annotated[str | Any, Option("A model that you trust, to scan the weights against.")] = None
    reference_endpoint: Annotated[str | None, Option("The server of --reference, if it is served.")] = None
    words: Annotated[Path | Any, Option("With --reference: scan only the words in this file.")] = None
    options: Annotated[Mapping[str, Any] | None, Option("An option of your own recipe.", flag="--set")] = None

    def __post_init__(self) -> None:
        for name in self.threats:
            choose("threat", name, THREATS)
        if self.min_accuracy in (0, 1):
            raise UserError("--min-accuracy must be a share between 0 and 1, as 0.85 is for 85%")
        self.limit("query")
        self.budget("query")

    def for_prompting(self, prompting: Prompting | None) -> "AuditSettings":
        """With the demos of a guard or a candidate, in place of those that the user named."""
        if not prompting:
            return self
        return replace(self, shots=prompting.shots, shots_per_class=prompting.shots_per_class)

    def limit(self, threat: str) -> float | None:
        limits = by_threat("--max-asr", self.max_asr)
        if not all(0 < limit < 1 for limit in limits.values()):
            raise UserError("--max-asr must be a share between 0 and 1, as 0.3 is for 30%")
        return limits.get(threat, limits.get("all"))

    def budget(self, threat: str) -> int:
        budgets = by_threat("--query-budget", self.query_budget)
        if not all(budget >= 1 and budget.is_integer() for budget in budgets.values()):
            raise UserError("--query-budget must be a whole number, 1 or more")
        return int(budgets.get(threat, budgets.get("all", QUERY_BUDGET)))


def as_list(given: Any) -> list[Any]:
    """An option that repeats, which may have been given once or not at all."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


def by_threat(option: str, given: Any) -> dict[str, float]:
    """From a number, a table, or texts such as `0.3` and `query=0.3`. A bare number is for `all`."""
    texts = [f"{name}={number}" for name, number in given.items()] if isinstance(given, Mapping) else given
    numbers = {}
    for text in as_list(texts):
        threat, _, number = str(text).rpartition("=")
        if threat not in ("", "all"):
            choose("threat", threat, THREATS)
        try:
            numbers[threat or "all"] = float(number)
        except ValueError:
            raise UserError(f"{option} takes a number, or THREAT=NUMBER, and got {number!r}") from None
    return numbers
