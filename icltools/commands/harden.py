"""`harden`: from a system and a table to a guard."""

from pathlib import Path
from typing import Annotated, Any

from icltools.auditing.hardening.harden import HardeningFolder, search_and_write, write_as_named
from icltools.auditing.hardening.training import STEPS
from icltools.auditing.options import (
    AUDIT_ONLY,
    HARDENED,
    LIMITS,
    RECIPE_OPTIONS,
    SETTINGS,
    AuditOptions,
    Config,
)
from icltools.core.containers import without
from icltools.core.declared import Option, command
from icltools.core.errors import UserError
from icltools.core.jsonl import Record
from icltools.system.defenses.length import MAX_CHARACTERS
from icltools.system.models import MODEL_OPTIONS
from icltools.system.workspace import Workspace


@command(Limits=LIMITS, Audit=without(SETTINGS, *AUDIT_ONLY), System=MODEL_OPTIONS, Recipes=RECIPE_OPTIONS)
def harden(
    *,
    out: Annotated[
        Path, Option("The folder to write. The guard is its subfolder `guard`. Default: hardened.")
    ] = HARDENED,
    search: Annotated[bool, Option("With --no-search, write the named defences as they are.")] = True,
    train: Annotated[bool, Option("Also try a model that is trained against the attacks.")] = False,
    train_steps: Annotated[int, Option("Steps of that training, in all its rounds.", ge=1)] = STEPS,
    max_characters: Annotated[int, Option("The guard refuses a longer text.", ge=1)] = MAX_CHARACTERS,
    config: Config = None,
    workspace: Workspace | None = None,
    **more: Any,
) -> list[Record]:
    """A dictionary for each threat, with its figures before and after, and last the conclusion."""
    options = AuditOptions.of("harden", more, config)
    folder = HardeningFolder(out, options.inputs)
    if not search:
        if train:
            raise UserError("a trained model must be tested before it is written; leave out --no-search")
        return [write_as_named(options, folder, max_characters, workspace)]
    return search_and_write(options, folder, max_characters, train_steps if train else None, workspace)
