"""`audit`: from a table to a verdict on each threat."""

import time
from typing import Annotated, Any

from icltools.auditing.audit import retract, run_audit
from icltools.auditing.config import DEFAULT_CONFIG, write_config
from icltools.auditing.options import APPS, KNOWN, LIMITS, RECIPE_OPTIONS, SETTINGS, AuditOptions, Config
from icltools.auditing.rivals import audit_each
from icltools.core.containers import without
from icltools.core.declared import Option, checked, command
from icltools.core.jsonl import Record
from icltools.system.models import MODEL_OPTIONS
from icltools.system.workspace import Workspace


@command(Audit=SETTINGS, System=MODEL_OPTIONS | {"app": APPS}, Recipes=RECIPE_OPTIONS)
def audit(
    *,
    config: Config = None,
    init: Annotated[bool, Option("Write that file, with comments, and do nothing else.")] = False,
    dry_run: Annotated[bool, Option("Give the plan and what it is likely to cost, and ask nothing.")] = False,
    workspace: Workspace | None = None,
    **more: Any,
) -> list[Record]:
    """One verdict for each threat, as a dictionary. In Python, a config file is read only if it is named."""
    started = time.monotonic()
    if isinstance(more.get("app"), list) and len(more["app"]) == 1:
        more["app"] = more["app"][0]
    if init:
        write_config(config or DEFAULT_CONFIG, checked("audit", more, without(KNOWN, *LIMITS)), KNOWN)
        return []
    if not dry_run:
        retract(more, config)
    options = AuditOptions.of("audit", more, config)
    if len(options.apps) > 1:
        return audit_each(options, workspace, started, dry_run)
    return run_audit(options, workspace, started, dry_run).lines
