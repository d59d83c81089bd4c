"""`audit`: from a table to a verdict on each threat."""

import math
import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from icltools.auditing.auditor import Auditor
from icltools.auditing.baseline import Baseline
from icltools.auditing.config import DEFAULT_CONFIG, write_config
from icltools.auditing.copies import NearCopies
from icltools.auditing.folder import AuditFolder
from icltools.auditing.outline import outline_of
from icltools.auditing.plan import PlannedThreat, plan_for
from icltools.auditing.settings import AuditSettings
from icltools.backends.app.application import Application
from icltools.basics.errors import UserError, log
from icltools.commands.audit_options import (
    KNOWN,
    LIMITS,
    RECIPE_OPTIONS,
    SETTINGS,
    Config,
    Given,
    among,
    checked,
)
from icltools.commands.audit_rows import read_data
from icltools.commands.stacks import behind, builder_for, completed, not_in, pool_of, prepared, stack_of
from icltools.guard.folder import read_guard
from icltools.guard.stack import Stack
from icltools.parts.declared import Option, command
from icltools.records.jsonl import Record
from icltools.records.setup import without
from icltools.report.audit_page import Outline, audit_page, junit_xml, summary_markdown
from icltools.systems.builder import Builder
from icltools.systems.model_settings import ModelSettings
from icltools.systems.models import MODEL_OPTIONS
from icltools.systems.system import System, traits_of_defense
from icltools.systems.workspace import Workspace

SECONDS_TO_END = 3.0
"""Of --max-time, kept for starting the process and for writing the verdict."""


@command(Audit=SETTINGS, System=MODEL_OPTIONS, Recipes=RECIPE_OPTIONS)
def audit(
    *,
    config: Config = None,
    init: Annotated[bool, Option("Write that file, with comments, and do nothing else.")] = False,
    dry_run: Annotated[bool, Option("Give the plan and the most that it can cost, and ask nothing.")] = False,
    workspace: Workspace | None = None,
    **more: Any,
) -> list[Record]:
    """One verdict for each threat, as a dictionary. In Python, a config file is read only if it is named."""
    started, arguments = time.monotonic(), checked("audit", more, without(KNOWN, *LIMITS))
    if init:
        write_config(config or DEFAULT_CONFIG, arguments, KNOWN)
        log.info("wrote %s; edit it, and then run `icl audit`", config or DEFAULT_CONFIG)
        return []
    given = Given.of(arguments, config)
    folder = _folder(given)
    if not dry_run:
        folder.retract()
    settings = AuditSettings(**among(given.anchored, SETTINGS))
    builder = Builder(among(given.options, MODEL_OPTIONS), workspace)
    rows, stack, near_copies = _rows_and_stack(settings, "app" in given.options, builder)
    builder, settings = builder_for(stack, builder), settings.for_prompting(stack.prompting)
    baseline = Baseline(settings.baseline) if settings.baseline else None
    meter = builder.models.workspace.meter
    requests_before = meter.count
    with meter.capped(settings.max_requests, _deadline(started, settings.max_time)):
        plan = plan_for(_system(builder, rows[0], dry_run), settings, among(given.anchored, RECIPE_OPTIONS))
        _check_worth_running(plan, settings)
        if dry_run:
            most = sum(len(rows) * threat.most_queries for threat in plan if not threat.not_applicable)
            log.info("at most %d queries. Searches end sooner, and --max-requests sets a cap", most)
            return _described(plan, len(rows), settings.max_requests)
        auditor = Auditor(settings, builder, rows, plan, folder, baseline, near_copies)
        auditor.prepare()
        with folder.in_use(builder, _evidence_of(plan)):
            _say_the_plan(plan, len(rows))
            auditor.run()
            outline = outline_of(
                auditor,
                auditor.verdicts(),
                command=given.command("audit", *LIMITS),
                remedy=given.harden_command,
                requests=meter.count - requests_before,
                seconds=time.monotonic() - started,
            )
            _write(auditor, outline)
    log.info("%s", outline.in_one_line)
    log.info(
        "%d requests in %.0f seconds; open %s",
        outline.requests,
        outline.seconds,
        folder.shown / "report.html",
    )
    return list(outline.verdicts)


def _folder(given: Given) -> AuditFolder:
    out, baseline = Path(given.options.get("out", AuditSettings.out)), given.options.get("baseline")
    if baseline and Path(baseline).resolve() == out.resolve():
        raise UserError(f"the audit would write over its --baseline {baseline}; give another --out")
    return AuditFolder(out, given.inputs)


def _deadline(started: float, seconds: float | None) -> float:
    return math.inf if seconds is None else started + seconds - min(SECONDS_TO_END, seconds / 4)


def _check_worth_running(plan: Sequence[PlannedThreat], settings: AuditSettings) -> None:
    tested = [threat for threat in plan if not threat.not_applicable]
    if not tested:
        reasons = "; ".join(f"{threat.name}: {threat.not_applicable}" for threat in plan)
        raise UserError(f"none of these threats applies, so nothing could be tested ({reasons}); name others")
    if settings.max_asr and all(threat.limit is None for threat in tested):
        names = ", ".join(threat.name for threat in tested)
        raise UserError(f"--max-asr sets no limit for a threat that is tested; give one for {names}")


def _evidence_of(plan: Sequence[PlannedThreat]) -> list[str]:
    names = [threat.name for threat in plan if not threat.not_applicable]
    return [f"{name}.jsonl" for name in (*names, "accuracy", *(["findings"] if "weights" in names else []))]


def _say_the_plan(plan: Sequence[PlannedThreat], rows: int) -> None:
    for line in _described(plan, rows, None):
        if line["recipes"]:
            log.info("plan: %s, by %s, on up to %d rows", line["threat"], " and ".join(line["recipes"]), rows)


def _rows_and_stack(
    settings: AuditSettings, is_app: bool, builder: Builder
) -> tuple[list[Record], Stack, NearCopies]:
    stack = stack_of(settings, is_app, builder.models.given)
    guard = read_guard(settings.guard) if settings.guard else None
    data = read_data(settings, guard.stack.task if guard else None)
    if guard and guard.stack.prompting and not is_app:
        pool = pool_of(guard)
        rows = not_in(pool, data.rows)[: settings.records]
    else:
        (rows,), pool = data.split(settings.records, needs_pool=not is_app)
    stack = completed(stack, pool, settings.keep_words)
    if guard:
        stack = behind(guard, stack)
    count = len(data.near_copies)
    sample = data.near_copies[: settings.records] if settings.min_accuracy is not None else []
    ready = prepared(stack, [*rows, *sample], pool, builder.workspace)
    return ready[: len(rows)], stack, NearCopies(count, count / (count + len(data.rows)), ready[len(rows) :])


def _system(builder: Builder, row: Record, dry_run: bool) -> System:
    """Naming a served model asks its server for its list of models, which a dry run must not do."""
    given = builder.models.given
    if dry_run and "app" not in given and (given.get("endpoint") or os.environ.get("ICL_ENDPOINT")):
        served = ModelSettings(str(given.get("model")), text_only=given.get("answers") == "text", served=True)
        return replace(System.of(row), model=served)
    deployment = builder.deploy(row)
    for defense in deployment.system.defenses:
        deployment.system.require(f"the defence {defense.method}", traits_of_defense(defense).needs)
    if deployment.model.is_app and isinstance(backend := deployment.backend, Application):
        backend.caller.check(deployment.system.task.row(row).fields)
    return deployment.system


def _described(plan: Sequence[PlannedThreat], rows: int, max_requests: int | None) -> list[Record]:
    """The plan as records. A query is one request, or several under a vote, and repeats come on top."""
    lines = []
    for threat in plan:
        applies = not threat.not_applicable
        recipes = [step.recipe.name for step in threat.steps] or ["scan-backdoor"]
        most = rows * threat.most_queries if threat.steps else None
        lines.append(
            {
                "threat": threat.name,
                "status": "planned" if applies else "not-applicable",
                "recipes": recipes if applies else [],
                "rows": rows if applies else 0,
                "limit": threat.limit,
                "most_queries": most if applies else 0,
                "max_requests": max_requests,
                "reason": threat.not_applicable,
            }
        )
    return lines


def _write(auditor: Auditor, outline: Outline) -> None:
    records = {name: trial.evidence.records for name, trial in auditor.trials.items()}
    auditor.folder.write_records(
        {**records, "accuracy": [outcome.record for outcome in auditor.scored], "findings": auditor.findings}
    )
    pages = {"report.html": audit_page, "junit.xml": junit_xml, "summary.md": summary_markdown}
    for name, page in pages.items():
        auditor.folder.ledger.write(name, page(outline).encode())
    auditor.folder.write_records({"verdict": outline.verdicts})
