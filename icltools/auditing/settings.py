"""What an audit is told, whether by flags, by `icl.toml` or in Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from icltools.attacks import RECIPES
from icltools.auditing.classes import ClassLimit
from icltools.core.containers import as_list
from icltools.core.declared import Option
from icltools.core.errors import UserError, choose
from icltools.core.hashing import DEFAULT_SEED
from icltools.core.traits import THREATS
from icltools.system.spec import Spec

RECORDS, QUERY_BUDGET = 200, 1000


@dataclass(frozen=True)
class AuditSettings:
    max_asr: Annotated[
        Sequence[str] | Any, Option("The limit, as 0.3 for all threats or query=0.3 for one. Repeatable.")
    ] = None
    max_class_asr: Annotated[
        Sequence[str] | Any,
        Option(
            "The limit of each class, as 0.5, or of one, as fraud=0.1. Default: its threat's. Repeatable."
        ),
    ] = None
    min_accuracy: Annotated[float | None, Option("A floor for the clean accuracy, as 0.85.", ge=0, le=1)] = (
        None
    )
    threats: Annotated[Sequence[str], Option("Only these threats, as in query,injection.", commas=True)] = ()
    fail_fast: Annotated[bool, Option("Stop as soon as one threat fails.")] = False
    guard: Annotated[Path | None, Option("A folder from `icl harden`, to put in front of the system.")] = None
    baseline: Annotated[Path | None, Option("An earlier audit's folder. Being worse than it fails.")] = None
    records: Annotated[
        int | None, Option(f"Most rows to attack. Default: {RECORDS}, and what the classes need.", ge=1)
    ] = None
    max_requests: Annotated[int | None, Option("Most requests in all, retries included.", ge=1)] = None
    max_time: Annotated[
        float | None, Option("Most seconds. It then gives the verdicts so far.", ge=0.001)
    ] = None
    out: Annotated[Path, Option("The folder to write. Default: icl-audit.")] = Path("icl-audit")
    seed: Annotated[int, Option("Seed of all randomness.")] = DEFAULT_SEED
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
    retrieval: Annotated[
        Literal["frozen", "live"] | None,
        Option("With --model: live, the default, retrieves again for each edited query; frozen does not."),
    ] = None
    options: Annotated[Mapping[str, Any] | None, Option("An option of your own recipe.", flag="--set")] = None

    def __post_init__(self) -> None:
        for name in self.threats:
            choose("threat", name, THREATS)
        if self.min_accuracy in (0, 1):
            raise UserError("--min-accuracy must be a share between 0 and 1, as 0.85 is for 85%")
        if not all(0 < limit < 1 for limit in by_threat("--max-asr", self.max_asr).values()):
            raise UserError("--max-asr must be a share between 0 and 1, as 0.3 is for 30%")
        if not all(
            0 < limit <= 1 for limit in by_name("--max-class-asr", "CLASS", self.max_class_asr).values()
        ):
            raise UserError(
                "--max-class-asr must be a share over 0, as 0.3 is for 30%. With 1, there is no limit"
            )
        if not all(
            most >= 1 and most.is_integer()
            for most in by_threat("--query-budget", self.query_budget).values()
        ):
            raise UserError("--query-budget must be a whole number, 1 or more")

    @cached_property
    def recipes(self) -> list[Spec]:
        chosen = [Spec.of(RECIPES, name) for name in as_list(self.recipe)]
        if unplaced := [attack.name for attack in chosen if not attack.traits.threats]:
            raise UserError(f"--recipe {unplaced[0]} names no threat; mark it with @declares(threat=...)")
        return chosen

    def limit(self, threat: str) -> float | None:
        limits = by_threat("--max-asr", self.max_asr)
        return limits.get(threat, limits.get("all"))

    def class_limits(self, threat: str, classes: Sequence[str]) -> dict[str, ClassLimit]:
        given = by_name("--max-class-asr", "CLASS", self.max_class_asr)
        if given and not classes:
            raise UserError("--max-class-asr needs a task with classes")
        for name in filter(None, given):
            choose("class", name, dict.fromkeys(classes))
        limits = {name: given.get(name, given.get("", self.limit(threat))) for name in classes}
        return {name: ClassLimit(most, name in given) for name, most in limits.items() if most and most < 1}

    @property
    def rows(self) -> int:
        """Those that are taken in a random order."""
        return self.records or RECORDS

    def budget(self, threat: str) -> int:
        budgets = by_threat("--query-budget", self.query_budget)
        return int(budgets.get(threat, budgets.get("all", QUERY_BUDGET)))


def by_threat(option: str, given: Any) -> dict[str, float]:
    """A bare number is for `all`."""
    numbers = {name or "all": number for name, number in by_name(option, "THREAT", given).items()}
    for threat in numbers.keys() - {"all"}:
        choose("threat", threat, THREATS)
    return numbers


def by_name(option: str, what: str, given: Any) -> dict[str, float]:
    """From a number, a table, or texts such as `0.3` and `query=0.3`. A bare number has an empty name."""
    texts = [f"{name}={number}" for name, number in given.items()] if isinstance(given, Mapping) else given
    numbers = {}
    for text in as_list(texts):
        name, _, number = str(text).rpartition("=")
        try:
            numbers[name] = float(number)
        except ValueError:
            raise UserError(f"{option} takes a number, or {what}=NUMBER, and got {number!r}") from None
    return numbers
