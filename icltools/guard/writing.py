"""Writes a guard's folder. Every default is spelled out, so that no later release changes what it does."""

from pathlib import Path
from typing import Any

import orjson

from icltools.core.containers import without
from icltools.core.declared import declared
from icltools.core.errors import UserError
from icltools.core.hashing import digest_lines, dumps
from icltools.core.options import Options
from icltools.data.tasks.pool import Pool
from icltools.guard.folder import (
    ADAPTER,
    ANY_TASK,
    FOR_AN_AUDIT,
    MANIFEST,
    POOL,
    TRAINED_ON,
    VERSION,
    WORDPIECES,
    Exchange,
    Manifest,
    Prompting,
    Stack,
    StoredDefense,
)
from icltools.system.defenses.normalize import NormalizeOptions, kept_words
from icltools.system.defenses.perplexity import PerplexityOptions, threshold_of
from icltools.system.retrieval.bm25 import from_the_hub
from icltools.system.spec import Spec
from icltools.system.system import Demos, System

Files = dict[str, bytes]
FEWEST_ROWS = 3
"""A word of the user's table joins a guard only if so many rows have it. A name or a login then stays out."""


def guard_files(system: System) -> Files:
    """The manifest comes last, so that a folder that has it is whole."""
    files: Files = {}
    option = system.model_option
    stack = Stack(
        task=None if system.task is ANY_TASK else without(system.task.definition, *FOR_AN_AUDIT),
        defenses=[_stored_defense(defense, system, files) for defense in system.defenses],
        prompting=_stored_prompting(system, system.demos, files) if system.demos else None,
        seed=system.seed,
        exchange=Exchange(
            chat=bool(system.demos and option("chat")),
            system=option("system") if system.demos else None,
            reply=option("reply"),
            refusal=[] if system.demos else list(option("refusal") or ()),
        ),
        adapter=bool(system.trained_on),
    )
    if system.trained_on:
        files |= {name: Path(option("model"), name).read_bytes() for name in ADAPTER}
        files[TRAINED_ON] = "".join(f"{row}\n" for row in system.trained_on).encode()
    hashes = {name: digest_lines(content) for name, content in files.items()}
    manifest = Manifest(version=VERSION, stack=stack, files=hashes, libraries=libraries_of(system))
    return files | {MANIFEST: dumps(manifest, orjson.OPT_INDENT_2)}


def write_guard(path: Path, files: Files) -> None:
    path.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (path / name).write_bytes(content)


def libraries_of(system: System) -> list[str]:
    """The heavy ones that its defences and its retriever need. A part that no guard can hold is an error."""
    parts = [*system.defenses, system.demos.retriever] if system.demos else system.defenses
    for part in parts:
        if not part.is_built_in:
            raise UserError(
                f"a guard holds no code, so it can't have your own {part.catalog.kind} {part.name}"
            )
    if system.can("anchors"):
        raise UserError("kNN-ICL needs a model's whole distribution, so a guard can't have it; use bm25")
    own = ("torch", "transformers", "peft") if system.trained_on else ()
    return sorted({*own, *(library for part in parts for library in part.traits.libraries)})


def _stored_defense(defense: Spec, system: System, files: Files) -> StoredDefense:
    part = defense.part
    if part.traits.reads_template and system.task is ANY_TASK:
        raise UserError(f"{part.name} goes by the template and the classes; give --data or --task")
    if not system.demos and "prompt" in part.traits.needs:
        raise UserError(f"{part.name} needs a prompt that icl builds; give --model and --data")
    _, built = defense.build(system.seed)
    options = _spelled_out(built)
    if "by_text" in declared(part.options):  # a deployed query has no id
        options["by_text"] = True
    if isinstance(built, NormalizeOptions):  # it needs the pool's words, and not its rows
        options = without(options, "pool", "keep_words")
        if words := sorted(kept_words(built, FEWEST_ROWS)):
            options["keep_words"] = f"{part.name}-words.txt"
            files[options["keep_words"]] = "".join(f"{word}\n" for word in words).encode()
    if isinstance(built, PerplexityOptions):  # it needs the threshold, and not the rows that set it
        options = without(options, "pool") | {"threshold": threshold_of(built)}
    return StoredDefense(method=part.name, options=options)


def _stored_prompting(system: System, demos: Demos, files: Files) -> Prompting:
    assert isinstance(demos.pool, Pool)
    if demos.shots.count:
        files[POOL] = b"".join(dumps(row.to_json(system.task.label_key)) for row in demos.pool.rows)
        if system.can("wordpieces"):
            files[WORDPIECES] = from_the_hub().path.read_bytes()
    counts = demos.shots.to_json()
    return Prompting(
        method=demos.retriever.name,
        shots=counts["shots"],
        shots_per_class=counts["shots_per_class"],
        shards=demos.shots.shards,
        calibrate=bool(system.model_option("calibrate")),
        options=_spelled_out(demos.retriever.build(system.seed)[1]),
    )


def _spelled_out(built: Options) -> dict[str, Any]:
    return {name: built.used[name] for name in declared(type(built)) if name in built.used}
