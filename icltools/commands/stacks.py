"""The stack that an audit's options or a guard stand for, and records as that stack hands them on."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from icltools.auditing.settings import AuditSettings, as_list
from icltools.basics.errors import UserError, log
from icltools.commands.defend import defend
from icltools.commands.retrieve import retrieve
from icltools.defenses import DEFENSES
from icltools.guard.folder import StoredGuard
from icltools.guard.stack import Exchange, Layer, Prompting, Stack
from icltools.hardening.candidates import GROUPS, SHOTS_IN_A_SHARD
from icltools.parts.declared import declared
from icltools.records.jsonl import Record
from icltools.records.setup import VERSION, essentials, setup_of
from icltools.retrieval.selection import fingerprint
from icltools.systems.builder import Builder
from icltools.systems.workspace import Workspace
from icltools.tasks.catalog import task_of

SHOTS = 6


def stack_of(settings: AuditSettings, is_app: bool, model_options: Mapping[str, Any]) -> Stack:
    reply, refusals = model_options.get("reply"), tuple(model_options.get("refusal", ()))
    defenses = tuple(map(_layer, as_list(settings.defense)))
    shots, shots_per_class, shards = settings.shots, settings.shots_per_class, settings.shards
    if is_app:
        if (shots, shots_per_class, shards) != (None, None, None):
            raise UserError(
                "an application has its own demos; leave out --shots, --shots-per-class and --shards"
            )
        return Stack(None, defenses, None, settings.seed, Exchange(reply=reply, refusal=refusals))
    if shots is None and shots_per_class is None:
        shots = SHOTS_IN_A_SHARD if shards else SHOTS
    prompting = Prompting(
        settings.method, shots, shots_per_class, shards, bool(model_options.get("calibrate"))
    )
    exchange = Exchange(bool(model_options.get("chat")), model_options.get("system"), reply)
    return Stack(None, defenses, prompting, settings.seed, exchange)


def builder_for(stack: Stack, builder: Builder) -> Builder:
    """One that speaks to the system as the stack does."""
    options = {name: value for name, value in asdict(stack.exchange).items() if value}
    if stack.prompting:
        options["calibrate"] = stack.prompting.calibrate
        if stack.exchange.reply and builder.models.given.get("answers") is None:
            options["answers"] = "text"
    return builder.with_options(**options)


def behind(guard: StoredGuard, stack: Stack) -> Stack:
    """The guard's stack. What it lacks of the other, a prompt or a defence, is added."""
    if guard.stack.prompting and not stack.prompting:
        log.warning("an application has its own prompt, so only the guard's defences are used")
    own = [layer.method for layer in guard.stack.defenses]
    others = [layer for layer in stack.defenses if layer.method not in own]
    prompting = stack.prompting and (guard.stack.prompting or stack.prompting)
    defenses = (*guard.stack.defenses, *others)
    return replace(
        guard.stack, defenses=defenses, prompting=prompting, exchange=_exchange(guard.stack, stack)
    )


def _exchange(guarded: Stack, given: Stack) -> Exchange:
    """The guard's, where it is for the same kind of system. --reply and --refusal may say otherwise."""
    if bool(guarded.prompting) != bool(given.prompting):
        return given.exchange
    own, asked = guarded.exchange, given.exchange
    if (asked.chat and not own.chat) or asked.system not in (None, own.system):
        raise UserError(
            "this guard would not send what --chat and --system say; "
            "leave them out, or give them to `icl harden`"
        )
    return replace(own, reply=asked.reply or own.reply, refusal=asked.refusal or own.refusal)


def pool_of(guard: StoredGuard) -> list[Record]:
    task = guard.stack.task
    if not task:
        return []
    setup = {"version": VERSION, "task": essentials(task), "stages": []}
    return [{**row, "task": task["name"], "setup": setup} for row in guard.pool]


def not_in(pool: Sequence[Record], rows: Sequence[Record]) -> list[Record]:
    """A guard would retrieve such a row as a demo for itself, once it is edited."""
    task = task_of(rows[0])
    taken = {fingerprint(task.row(record)) for record in pool}
    if not (new := [record for record in rows if fingerprint(task.row(record)) not in taken]):
        raise UserError("all of these rows are in the guard's pool; give --data that it has not seen")
    if len(new) < len(rows):
        log.info("%d rows are in the guard's pool, and are left out", len(rows) - len(new))
    return new


def completed(stack: Stack, pool: Sequence[Record], keep_words: Path | None) -> Stack:
    """With the options that an audit gives a defence unasked.

    Under shards no defence learns from the pool, or one row could reach every part.
    """
    usual: dict[str, Any] = {"groups": GROUPS}
    if keep_words:
        usual["keep_words"] = keep_words
    if pool and not (stack.prompting and stack.prompting.shards):
        usual["pool"] = pool
    defenses = []
    for layer in stack.defenses:
        known = declared(DEFENSES.named(layer.method).options)
        options = {name: value for name, value in usual.items() if name in known}
        defenses.append(replace(layer, options=options | layer.options))
    return replace(stack, defenses=tuple(defenses))


def prepared(
    stack: Stack, rows: Sequence[Record], pool: Sequence[Record], workspace: Workspace
) -> list[Record]:
    """The rows with the stack's template, demos and defences."""
    records: Iterable[Record] = _in_task(stack, rows)
    if prompting := stack.prompting:
        records = retrieve(
            records,
            pool=_in_task(stack, pool if prompting.has_demos else pool or rows),
            method=prompting.method,
            shots=prompting.shots,
            shots_per_class=prompting.shots_per_class,
            shards=prompting.shards,
            seed=stack.seed,
            options=prompting.options,
            workspace=workspace,
        )
    for layer in stack.defenses:
        records = defend(
            records, method=layer.method, seed=stack.seed, workspace=workspace, options=layer.options
        )
    return list(records)


def _in_task(stack: Stack, records: Sequence[Record]) -> Sequence[Record]:
    if not stack.task:
        return records
    task = essentials(stack.task)
    return [{**record, "setup": {**setup_of(record), "task": task}} for record in records]


def _layer(given: Any) -> Layer:
    """From `vote --groups 3` to the defence's name and its options."""
    if callable(given):
        return Layer(given)
    try:
        name, *words = shlex.split(given)
    except ValueError:
        raise UserError(f"--defense {given!r}: write it as in 'vote --groups 3'") from None
    options: dict[str, Any] = {}
    for word in words:
        if word.startswith("--"):
            key, equals, value = word.removeprefix("--").partition("=")
            options[key.replace("-", "_")] = value if equals else True
        elif options:
            options[list(options)[-1]] = word
        else:
            raise UserError(
                f"--defense {given!r}: write it as in 'vote --groups 3', and repeat the flag for another"
            )
    return Layer(name, options)
