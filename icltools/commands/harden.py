"""`harden`: from a system and a table to a guard."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from icltools.auditing.settings import AuditSettings
from icltools.basics.errors import UserError, log
from icltools.basics.files import scratch
from icltools.commands.audit_options import (
    AUDIT_ONLY,
    HARDENED,
    KNOWN,
    LIMITS,
    RECIPE_OPTIONS,
    SETTINGS,
    Config,
    Given,
    among,
    checked,
)
from icltools.commands.audit_rows import Data, read_data
from icltools.commands.stacks import completed, pool_of, prepared, stack_of
from icltools.defenses.length import MAX_CHARACTERS
from icltools.guard import Guard, load
from icltools.guard.folder import read_guard
from icltools.guard.stack import Layer, Stack
from icltools.guard.writing import Files, guard_files, libraries_of, parts_of, write_guard
from icltools.hardening.comparison import compare, conclusion
from icltools.hardening.contender import Arena, Contender
from icltools.hardening.folder import HardeningFolder
from icltools.hardening.limits import Limits, rounded_up
from icltools.hardening.search import Search
from icltools.parts.declared import Option, command
from icltools.records.jsonl import Record
from icltools.records.setup import without
from icltools.report.harden_page import harden_page
from icltools.systems.builder import Builder
from icltools.systems.models import MODEL_OPTIONS
from icltools.systems.workspace import Workspace
from icltools.tasks.catalog import load_task, task_of

FEWEST_ROWS, ROWS_OF_A_CLASS = 10, 5
REQUESTS_FOR_A_ROW = 100
"""Under --max-requests, each part has one row for so many. Every candidate is priced on all of its rows."""


@command(Limits=LIMITS, Audit=without(SETTINGS, *AUDIT_ONLY), System=MODEL_OPTIONS, Recipes=RECIPE_OPTIONS)
def harden(
    *,
    out: Annotated[
        Path, Option("The folder to write. The guard is its subfolder `guard`. Default: hardened.")
    ] = HARDENED,
    search: Annotated[bool, Option("With --no-search, write the named defences as they are.")] = True,
    max_characters: Annotated[int, Option("The guard refuses a longer text.", ge=1)] = MAX_CHARACTERS,
    config: Config = None,
    workspace: Workspace | None = None,
    **more: Any,
) -> list[Record]:
    """A dictionary for each threat, with its figures before and after, and last the conclusion."""
    given = Given.of(checked("harden", more, without(KNOWN, *AUDIT_ONLY)), config)
    given = replace(given, options=without(given.options, *AUDIT_ONLY))
    folder, options = HardeningFolder(out, given.inputs), given.anchored
    settings, limits = AuditSettings(**among(options, SETTINGS)), Limits(**among(options, LIMITS))
    builder = Builder(among(options, MODEL_OPTIONS), workspace)
    is_app = "app" in options or not (search or options.keys() & {"data", "hub", "model"})
    stack = stack_of(settings, is_app, builder.models.given)
    parts_of(stack)
    limit = Layer("length", {"max_characters": max_characters})
    if not search:
        return [_write_as_named(settings, stack, limit, limits, builder, folder)]
    folder.retract()
    data = read_data(settings)
    started, requests_before = time.monotonic(), builder.models.workspace.meter.count
    with folder.in_use(builder, folder.to_be_replaced):
        arena = Arena(settings, among(options, RECIPE_OPTIONS), builder, folder)
        threats, result = _search_and_test(arena, data, replace(stack, task=data.task), limit, limits)
        result["requests"] = builder.models.workspace.meter.count - requests_before
        if result["status"] != "guarded" and folder.has_guard:
            log.warning("the guard that was in %s before is left as it is", out)
        page = harden_page(
            threats, result, given.command("harden", out=out), str(out), time.monotonic() - started
        )
        folder.ledger.write("report.html", page.encode())
        folder.write_records({"result": [*threats, result]})
    log.info("%s; open %s", result["reason"], out / "report.html")
    return [*threats, result]


def _write_as_named(
    settings: AuditSettings,
    stack: Stack,
    limit: Layer,
    limits: Limits,
    builder: Builder,
    folder: HardeningFolder,
) -> Record:
    """Its pool is the one that an audit of the same table has."""
    rows, pool = list[Record](), list[Record]()
    if settings.data is not None or settings.hub or stack.prompting:
        data = read_data(settings)
        (rows,), pool = data.split(settings.records, needs_pool=bool(stack.prompting))
        stack = replace(stack, task=data.task)
    elif settings.task:
        stack = replace(stack, task=dict(load_task(settings.task).definition))
    stack = _with_limit(completed(stack, pool, settings.keep_words), limit)
    prepared(stack, rows[:1], pool, builder.workspace)  # which shows a wrong option
    files = guard_files(stack, pool)
    write_guard(trial := scratch(), files)
    _refuse_damage(load(trial), rows, limits)
    with folder.in_use(builder, folder.to_be_replaced):
        _publish(stack, files, folder)
    log.info("wrote %s; it is not tested yet, so run `icl audit --guard %s`", folder.shown, folder.shown)
    return conclusion("written", "the named defences are written, and have not been tested")


def _refuse_damage(guard: Guard, records: Sequence[Record], limits: Limits) -> None:
    """As a corrector of English does to German."""
    rows = [task_of(record).row(record) for record in records]
    changed = list(filter(guard._changes, rows))
    if len(changed) > limits.max_changed * len(rows):
        share = len(changed) / len(rows)
        raise UserError(
            f"this guard would change or refuse {share:.0%} of your own rows, such as "
            f"{changed[0].text[:80]!r}; leave out the defence that does it, or give --keep-words, "
            f"or --max-changed {rounded_up(share)}"
        )


def _search_and_test(
    arena: Arena, data: Data, original: Stack, limit: Layer, limits: Limits
) -> tuple[list[Record], Record]:
    settings, builder, folder = arena.settings, arena.builder, arena.folder
    assert isinstance(folder, HardeningFolder)
    (to_choose_on, unseen), pool = _parts(data, settings, needs_pool=bool(original.prompting))

    def prepare(stack: Stack, rows: Sequence[Record]) -> list[Record]:
        return prepared(completed(stack, pool, settings.keep_words), rows, pool, builder.workspace)

    contender = partial(Contender, arena=arena, plain_rows=to_choose_on, prepare=prepare, is_quick=True)
    search = Search(
        contender("the original", original), lambda change: contender(change.name, change.stack), limits
    )
    meter, most = builder.models.workspace.meter, settings.max_requests
    requests_before = meter.count
    with meter.capped(most and most // 2):
        best = search.run()
    tried = {"tried": list(map(asdict, search.tried))}
    # If no guard comes of it, the user may raise a limit. A loaded model can't have changed unseen by then.
    folder.keeps_progress = search.ran_out or search.original.system.can("determinism")
    if best is search.original:
        if search.ran_out:
            return [], conclusion("inconclusive", "the requests ran out first; raise --max-requests") | tried
        return [], conclusion("nothing-helps", "no stack within your limits helps") | tried

    # What is tested is the guard as it will be read, and not the search's idea of it.
    stack = _with_limit(completed(best.stack, pool, settings.keep_words), limit)
    write_guard(trial := scratch(), files := guard_files(stack, pool))
    guard = read_guard(trial)
    guarded = partial(prepared, pool=pool_of(guard), workspace=builder.workspace)
    before = Contender("the original", original, arena, unseen, prepare, is_quick=False)
    after = Contender("the guard", guard.stack, arena, unseen, guarded, is_quick=False)
    with meter.capped(most and most - (meter.count - requests_before)):
        threats, result = compare(before, after, limits, _of_rare_classes(data.rows, unseen))
    folder.write_attacks({"before": before, "after": after})
    if result["status"] == "inconclusive":
        folder.keeps_progress = True
    if result["status"] == "guarded":
        folder.keeps_progress = False
        _publish(stack, files, folder)
    return threats, result | tried


def _parts(data: Data, settings: AuditSettings, needs_pool: bool) -> tuple[list[list[Record]], list[Record]]:
    most = settings.records
    if settings.max_requests:
        most = min(most, max(settings.max_requests // REQUESTS_FOR_A_ROW, 4 * FEWEST_ROWS))
    parts, pool = data.split(most, needs_pool, parts=2)
    if len(parts[0]) < FEWEST_ROWS:
        raise UserError(
            f"a search needs {FEWEST_ROWS} rows to choose on and as many to test on, and has "
            f"{len(parts[0])} of each; give more rows, or raise --records"
        )
    log.info("%d rows to choose on, as many that stay unseen, and %d in the pool", len(parts[0]), len(pool))
    return parts, pool


def _of_rare_classes(rows: Sequence[Record], unseen: Sequence[Record]) -> list[Record]:
    """Further rows of each class that has too few among the unseen ones to show what a guard costs it."""
    if not task_of(rows[0]).kind.has_classes:
        return []
    counts, taken, extra = Counter(row["label"] for row in unseen), {row["id"] for row in unseen}, []
    for row in rows:
        if row["id"] not in taken and counts[row["label"]] < ROWS_OF_A_CLASS:
            counts[row["label"]] += 1
            extra.append(row)
    return extra


def _with_limit(stack: Stack, limit: Layer) -> Stack:
    """The limit on a text's size comes first, unless the user has named one."""
    own = [layer for layer in stack.defenses if layer.method == limit.method]
    return replace(stack, defenses=(*(own or [limit]), *stack.without_defense(limit.method).defenses))


def _publish(stack: Stack, files: Files, folder: HardeningFolder) -> None:
    folder.publish(files)
    if libraries := libraries_of(stack):
        log.warning(
            "this guard needs %s, which the light package lacks; deploy the whole of icltools with it",
            " and ".join(libraries),
        )
