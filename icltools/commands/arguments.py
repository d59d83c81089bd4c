"""Options that several stages declare alike."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from icltools.core.declared import Option, flag
from icltools.core.errors import UserError, log

Seed = Annotated[int | None, Option("Seed of all randomness. Default: the records' last, else 1.")]
Out = Annotated[Path | None, Option("Write to this file, resumably, instead of stdout.")]
KeepGoing = Annotated[bool, Option("Pass on a record that fails, marked as an error.")]
QueryBudget = Annotated[int | None, Option("Most queries for a record.", ge=1)]
Own = Annotated[Mapping[str, Any] | None, Option("An option of your own plug-in.", flag="--set")]


def part_options(more: Mapping[str, Any], own: Mapping[str, Any] | None, *stage_owns: str) -> dict[str, Any]:
    """`stage_owns` are those that a part may read, and only the stage can set."""
    if taken := [name for name in ("seed", *stage_owns) if name in (own or {})]:
        raise UserError(f"--set {taken[0]}=... would have no effect; give {flag(taken[0])}")
    if twice := sorted(more.keys() & (own or {}).keys()):
        log.warning("%s is given twice; the value of --set (in Python, `options`) counts", twice[0])
    return {**more, **(own or {})}
