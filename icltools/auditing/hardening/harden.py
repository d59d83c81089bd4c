"""A hardening from end to end: the search, the test of its winner, and the guard that is written."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial

from icltools.auditing.folder import PROGRESS, AuditFolder
from icltools.auditing.hardening.comparison import conclusion, side_by_side
from icltools.auditing.hardening.contender import Contender
from icltools.auditing.hardening.limits import Limits, rounded_up
from icltools.auditing.hardening.page import harden_page
from icltools.auditing.hardening.search import GuardSearch
from icltools.auditing.hardening.training import Training, check_trainable
from icltools.auditing.options import AuditOptions
from icltools.auditing.own_answers import own_answers
from icltools.auditing.settings import AuditSettings
from icltools.auditing.subject import Arena
from icltools.auditing.systems import behind, completed, file_of
from icltools.auditing.table import Data, read_data
from icltools.core.errors import UserError, log
from icltools.core.files import scratch
from icltools.core.jsonl import Record
from icltools.data.tasks.catalog import load_task, task_of
from icltools.data.tasks.example import Example
from icltools.data.tasks.pool import Pool
from icltools.guard.folder import ANY_TASK, DEPLOYED, MANIFEST, read_guard, unnamed_model
from icltools.guard.writing import Files, guard_files, libraries_of, write_guard
from icltools.system.defenses import DEFENSES
from icltools.system.running import Running
from icltools.system.spec import Spec
from icltools.system.system import System
from icltools.system.workspace import Workspace


class HardeningFolder(AuditFolder):
    command = "harden"
    summaries = ("report.html", "result.jsonl")

    @property
    def evidence(self) -> list[str]:
        return ["before.jsonl", "after.jsonl"]

    @property
    def has_guard(self) -> bool:
        return any((folder / MANIFEST).exists() for folder in (self.path, self.path / DEPLOYED))

    @property
    def to_be_replaced(self) -> list[str]:
        """A guard at the top would be loaded in place of the new one."""
        deployed = [f"{DEPLOYED}/{path.name}" for path in (self.path / DEPLOYED).glob("*")]
        return [*self.evidence, MANIFEST, *deployed]

    def publish(self, files: Mapping[str, bytes]) -> None:
        """In place of all of the guard that was there."""
        at_the_top = set(self.ledger.names(".")) - {*self.summaries, *self.evidence, PROGRESS}
        self.ledger.remove([*at_the_top, *self.ledger.names(DEPLOYED)])
        for name, content in files.items():
            self.ledger.write(f"{DEPLOYED}/{name}", content)


FEWEST_ROWS, ROWS_OF_A_CLASS = 10, 5
REQUESTS_FOR_A_ROW = 100
"""Under --max-requests, each part has one row for so many. Every candidate is priced on all of its rows."""


def write_as_named(
    options: AuditOptions, folder: HardeningFolder, max_characters: int, workspace: Workspace | None
) -> Record:
    """With no search. Its pool is the one that an audit of the same table has."""
    table, settings = options.table, options.settings
    if table.unlabelled:
        table = own_answers(options, options.arena(folder, workspace), asks=False).table
    is_app = "app" in options.given or not options.given.keys() & {"data", "hub", "model"}
    task, rows = load_task(table.task) if table.task else ANY_TASK, list[Record]()
    pool = Pool(task, ())
    if table.data is not None or table.hub or not is_app:
        data = read_data(table, settings.seed)
        task, ((rows,), pool) = data.task, data.split(settings.rows, needs_pool=not is_app)
    system = options.system.system(task, unnamed_model(options.model.given, is_app), pool, settings.seed)
    libraries_of(system)
    system = _with_limit(completed(system, file_of(pool), options.system.keep_words), max_characters)
    files, arena = guard_files(system), options.arena(folder, workspace)
    _refuse_damage(arena.workspace.start(_as_it_is_read(files, arena)), rows, options.limits)
    with folder.in_use(arena.models, folder.to_be_replaced):
        _publish(system, files, folder)
    log.info("wrote %s; it is not tested yet, so run `icl audit --guard %s`", folder.shown, folder.shown)
    return conclusion("written", "the named defences are written, and have not been tested")


def search_and_write(
    options: AuditOptions,
    folder: HardeningFolder,
    max_characters: int,
    train_steps: int | None,
    workspace: Workspace | None,
) -> list[Record]:
    folder.retract()
    arena, started = options.arena(folder, workspace), time.monotonic()
    model, requests_before = options.model.spec(), arena.meter.count
    table, most = options.table, options.settings.max_requests
    if table.unlabelled:
        with arena.meter.capped(most):
            table = own_answers(options, arena).table
    data = read_data(table, options.settings.seed, records=options.settings.rows)
    arena = arena.for_table(data)
    needs_pool = bool(train_steps) or "its own prompt" not in model.traits.gives
    (to_choose_on, unseen), pool = _parts(data, options.settings, needs_pool)
    complete = partial(completed, pool=file_of(pool), keep_words=options.system.keep_words)
    original = complete(options.system.system(data.task, model, pool, options.settings.seed))
    libraries_of(original)
    training, untrained_rows = None, data.rows
    if train_steps:
        check_trainable(original, pool)
        pool = data.apart_from([*to_choose_on, *unseen], pool)
        training, untrained_rows = Training(pool, arena, train_steps).fix, data.not_in(pool)
    threats = [threat for threat in options.threats if not threat.is_in_the_model]
    contender = partial(Contender, arena=arena, threats=threats)
    with folder.in_use(arena.models, folder.to_be_replaced):
        search = GuardSearch(
            contender("the original", original, to_choose_on, is_quick=True),
            options.limits,
            complete,
            training,
        )
        with arena.meter.capped(most and most // 2 - (arena.meter.count - requests_before)):
            best = search.run()
        # If no guard comes of it, the user may raise a limit. A loaded model can't change unseen.
        folder.keeps_progress = search.ran_out or original.can("determinism") or bool(training)
        lines, result = list[Record](), search.conclusion_without_a_winner
        if best is not search.original:
            # What is tested is the guard as it will be read, and not the search's idea of it.
            files = guard_files(_with_limit(best.system, max_characters))
            guarded = behind(_as_it_is_read(files, arena), replace(best.system, defenses=()))
            before = contender("the original", original, unseen, is_quick=False)
            after = contender("the guard", guarded, unseen, is_quick=False)
            with arena.meter.capped(most and most - (arena.meter.count - requests_before)):
                lines, result = side_by_side(
                    before, after, options.limits, _of_rare_classes(untrained_rows, unseen)
                )
            _conclude(result["status"], before, after, files, folder)
        result |= {"tried": list(map(asdict, search.tried)), "requests": arena.meter.count - requests_before}
        if result["status"] != "guarded" and folder.has_guard:
            log.warning("the guard that was in %s before is left as it is", folder.shown)
        command, seconds = options.command("harden", out=folder.shown), time.monotonic() - started
        folder.ledger.write(
            "report.html", harden_page(lines, result, command, str(folder.shown), seconds).encode()
        )
        folder.write_records({"result": [*lines, result]})
    log.info("%s; open %s", result["reason"], folder.shown / "report.html")
    return [*lines, result]


def _conclude(
    status: str, before: Contender, after: Contender, files: Files, folder: HardeningFolder
) -> None:
    for side, contender in (("before", before), ("after", after)):
        records = [record for threat in contender.plans for record in contender.evidence(threat).records]
        folder.write_records({side: records})
    if status == "inconclusive":
        folder.keeps_progress = True
    if status == "guarded":
        folder.keeps_progress = False
        _publish(after.system, files, folder)


def _as_it_is_read(files: Files, arena: Arena) -> System:
    write_guard(trial := scratch(), files)
    guard = read_guard(trial)
    guard.lend_files(arena.workspace)
    return guard.system


def _refuse_damage(guard: Running, records: Sequence[Record], limits: Limits) -> None:
    """As a corrector of English does to German."""

    def is_changed(example: Example) -> bool:
        mended = guard.mended(example)
        if mended and guard.system.can("unanimity"):
            mended = next((voter.query for voter in guard.voters(example)), None)
        return mended is None or mended.texts != example.query.texts

    examples = list(map(Example.of, guard.prepared(records)))
    changed = list(filter(is_changed, examples))
    if len(changed) > limits.max_changed * len(examples):
        share = len(changed) / len(examples)
        raise UserError(
            f"this guard would change or refuse {share:.0%} of your own rows, such as "
            f"{changed[0].query.text[:80]!r}; leave out the defence that does it, or give --keep-words, "
            f"or --max-changed {rounded_up(share)}"
        )


def _parts(data: Data, settings: AuditSettings, needs_pool: bool) -> tuple[list[list[Record]], Pool]:
    most = settings.rows
    if settings.max_requests:
        most = min(most, max(settings.max_requests // REQUESTS_FOR_A_ROW, 4 * FEWEST_ROWS))
    parts, pool = data.split(most, needs_pool, parts=2)
    if len(parts[0]) < FEWEST_ROWS:
        raise UserError(
            f"a search needs {FEWEST_ROWS} rows to choose on and as many to test on, and has "
            f"{len(parts[0])} of each; give more rows, or raise --records"
        )
    log.info(
        "%d rows to choose on, as many that stay unseen, and %d in the pool", len(parts[0]), len(pool.rows)
    )
    return parts, pool


def _of_rare_classes(rows: Sequence[Record], unseen: Sequence[Record]) -> list[Record]:
    """Further rows of each class that has too few among the unseen ones to show what a guard costs it."""
    kind, taken, extra = task_of(rows[0]).kind, {row["id"] for row in unseen}, []
    counts = Counter(name for row in unseen for name in kind.classes_of(row.get("label", "")))
    for row in rows:
        own = kind.classes_of(row.get("label", ""))
        if row["id"] not in taken and any(counts[name] < ROWS_OF_A_CLASS for name in own):
            counts.update(own)
            extra.append(row)
    return extra


def _with_limit(system: System, max_characters: int) -> System:
    """The limit on a text's size comes first, unless the user has named one."""
    limit = Spec(DEFENSES, "length", {"max_characters": max_characters})
    own = next((defense for defense in system.defenses if defense.name == limit.name), limit)
    return replace(system, defenses=(own, *system.without_defense(limit.name).defenses))


def _publish(system: System, files: Files, folder: HardeningFolder) -> None:
    folder.publish(files)
    if libraries := libraries_of(system):
        log.warning(
            "this guard needs %s, which the light package lacks; deploy the whole of icltools with it",
            " and ".join(libraries),
        )
