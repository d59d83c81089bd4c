"""An audit from end to end: its system and rows, a plan for each threat, and the files that it writes."""

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Any, cast

from icltools.auditing.accuracy import ACCURACY
from icltools.auditing.auditor import Auditor
from icltools.auditing.baseline import Baseline
from icltools.auditing.config import folders_named
from icltools.auditing.folder import AuditFolder, evidence_of
from icltools.auditing.forecast import described
from icltools.auditing.options import AuditOptions, files_among
from icltools.auditing.outline import outline_of
from icltools.auditing.own_answers import TEXTS, own_answers
from icltools.auditing.page import Outline, audit_page, summary_markdown
from icltools.auditing.plan import Plan
from icltools.auditing.settings import AuditSettings
from icltools.auditing.subject import Arena, Subject
from icltools.auditing.systems import behind, completed, file_of
from icltools.auditing.table import NearCopies, TableOptions, read_data
from icltools.auditing.threat import plans_for
from icltools.core.containers import among
from icltools.core.errors import UserError, log
from icltools.core.jsonl import Record
from icltools.data.tasks.pool import Pool
from icltools.guard.folder import ANY_TASK, read_guard
from icltools.models.app.application import Application
from icltools.system.workspace import Workspace

OF_ONE_APP = "app-{}"
"""The folder of each of several applications."""
SECONDS_TO_END = 3.0
"""Of --max-time, kept for starting the process and for writing the verdict."""


def retract(arguments: Mapping[str, Any], config: Path | None) -> None:
    """Before all else, so that a run that stops at any mistake leaves no old verdict for a build to read."""
    named = folders_named(arguments, config)
    out = named.get("out", AuditSettings.out)
    if "baseline" in named and named["baseline"].resolve() == out.resolve():
        raise UserError(f"the audit would write over its --baseline {named['baseline']}; give another --out")
    for folder in (out, *out.glob(OF_ONE_APP.format("*"))):
        AuditFolder(folder, files_among([config, *arguments.values()])).retract()


@dataclass(frozen=True)
class Audited:
    lines: list[Record]
    """The verdicts, or of a dry run the plans."""
    outline: Outline | None = None
    auditor: Auditor | None = None


def run_audit(
    options: AuditOptions, workspace: Workspace | None, started: float, is_dry: bool, fewest_rows: int = 0
) -> Audited:
    settings = options.settings
    arena = options.arena(folder := AuditFolder(settings.out, options.inputs), workspace)
    arena, requests_before = replace(arena, fewest_rows=fewest_rows), arena.meter.count
    baseline = Baseline(settings.baseline) if settings.baseline else None
    with arena.meter.capped(settings.max_requests, deadline(started, settings.max_time)):
        own = None
        if options.table.unlabelled:
            folder.ledger.check_free(() if is_dry else folder.summaries)
            own = own_answers(options, arena, asks=not is_dry)
        subject, near_copies = _subject(options, own.table if own else options.table, arena, is_dry)
        arena = subject.arena
        _check(subject)
        plans = plans_for(subject.system, options.threats, arena)
        _check_worth_running(list(plans.values()), settings)
        lines = [described(threat, plan, subject) for threat, plan in plans.items()]
        if is_dry:
            _log_cost(lines, 2 * min(len(subject.table), settings.records or TEXTS) if own else 0)
            return Audited(lines)
        auditor = Auditor(subject, plans, baseline, near_copies, has_labels=not own)
        with folder.in_use(arena.models, [f"{name}.jsonl" for name in evidence_of(auditor.tested)]):
            for line in filter(itemgetter("recipes"), lines):
                recipes = " and ".join(line["recipes"])
                log.info("plan: %s, by %s, on up to %d rows", line["threat"], recipes, line["rows"])
            auditor.run()
            requests, seconds = arena.meter.count - requests_before, time.monotonic() - started
            outline = outline_of(auditor, options, own, requests=requests, seconds=seconds)
            _write(auditor, outline, folder)
    log.info("%s", outline.in_one_line)
    log.info("%d requests in %.0f seconds; open %s", requests, seconds, folder.shown / "report.html")
    return Audited(list(outline.verdicts), outline, auditor)


def _log_cost(lines: Sequence[Record], for_labels: int) -> None:
    likely = Counter[str]()
    for line in lines:
        likely.update(line["likely_requests"] or {})
    log.info(
        "likely requests: %s if every row falls, %s if many do, and %s for a pass",
        *(f"{likely[case] + for_labels:,}" for case in ("quick_fail", "fail", "pass")),
    )
    log.info(
        "at most %d queries, and --max-requests sets a cap", sum(line["most_queries"] or 0 for line in lines)
    )


def _subject(
    options: AuditOptions, table_options: TableOptions, arena: Arena, is_dry: bool
) -> tuple[Subject, NearCopies]:
    settings = options.settings
    guard = read_guard(settings.guard) if settings.guard else None
    has_task = guard and guard.system.task is not ANY_TASK and not (is_dry and table_options.unlabelled)
    own_task = guard.system.task.definition if guard and has_task else None
    data = read_data(table_options, settings.seed, own_task, settings.rows)
    model = (guard.system.model if guard and guard.system.trained_on else None) or options.model.spec()
    builds_prompt = "its own prompt" not in model.traits.gives
    if guard and guard.system.demos and builds_prompt:
        pool = guard.system.demos.pool
        assert isinstance(pool, Pool)
        table = data.not_in(pool, guard.system.trained_on)
        rows = table[: settings.rows]
    else:
        table = data.rows  # one that is in the pool is never its own demo
        (rows,), pool = data.split(settings.rows, needs_pool=builds_prompt)
    system = options.system.system(data.task, model, pool, settings.seed)
    system = completed(system, file_of(pool) if system.defenses else None, options.system.keep_words)
    if guard:
        system = behind(guard.system, system)
        guard.lend_files(arena.workspace)
    count = len(data.near_copies)
    sample = data.near_copies[: settings.rows] if settings.min_accuracy is not None else []
    return Subject(system, rows, arena.for_table(data), table), NearCopies(
        count, count / (count + len(data.rows)), sample
    )


def _check(subject: Subject) -> None:
    """What can be found wrong with the system before it is asked anything."""
    system, running = subject.system, subject.running
    (row,) = running.prepared(subject.plain_rows[:1])
    if system.can("a server"):  # naming its model is a request, which a dry run must not make
        return
    source = running.source
    if lost := running.lost_turns(subject.plain_rows):
        log.warning("%s", lost)
    if not system.can("prompt"):
        application = cast(Application, running.models.load(source))
        application.caller.check(system.task.row(row))
        if application.store:
            application.store.keys_for(system.task)


def deadline(started: float, seconds: float | None) -> float:
    return math.inf if seconds is None else started + seconds - min(SECONDS_TO_END, seconds / 4)


def _check_worth_running(plans: Sequence[Plan], settings: AuditSettings) -> None:
    if not (tested := [plan for plan in plans if not plan.not_applicable]):
        reasons = "; ".join(f"{plan.threat.name}: {plan.not_applicable}" for plan in plans)
        raise UserError(f"none of these threats applies, so nothing could be tested ({reasons}); name others")
    if settings.max_asr and all(plan.limit is None for plan in tested):
        names = ", ".join(plan.threat.name for plan in tested)
        raise UserError(f"--max-asr sets no limit for a threat that is tested; give one for {names}")


def _write(auditor: Auditor, outline: Outline, folder: AuditFolder) -> None:
    for threat, trial in auditor.tested.items():
        folder.write_records({threat.name: trial.evidence.records, **among(trial.found, threat.files)})
        folder.write_records({f"{threat.name}-classes": trial.classes.further.records})
    folder.write_records({ACCURACY: [outcome.record for outcome in auditor.scored]})
    folder.write_summaries(outline.verdicts, audit_page(outline), summary_markdown(outline), outline.seconds)
