"""Writes a guard's folder. Every default is spelled out, so that no later release changes what it does."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import orjson

from icltools.basics.errors import UserError
from icltools.basics.hashing import digest_lines, dumps
from icltools.defenses import DEFENSES
from icltools.defenses.normalize import NormalizeOptions, kept_words
from icltools.defenses.perplexity import PerplexityOptions, threshold_of
from icltools.guard.folder import MANIFEST, POOL, VERSION, WORDPIECES, Manifest
from icltools.guard.stack import Layer, Prompting, Stack
from icltools.parts.catalog import Catalog, Part
from icltools.parts.declared import declared
from icltools.parts.options import Options
from icltools.records.jsonl import Record
from icltools.records.setup import without
from icltools.retrieval import METHODS
from icltools.retrieval.wordpieces import from_the_hub
from icltools.tasks.pool import Pool

Files = dict[str, bytes]
FEWEST_ROWS = 3
"""A word of the user's table joins a guard only if so many rows have it. A name or a login then stays out."""


def guard_files(stack: Stack, pool: Sequence[Record]) -> Files:
    """The manifest comes last, so that a folder that has it is whole."""
    files: Files = {}
    defenses = tuple(_stored_defense(layer, stack, files) for layer in stack.defenses)
    prompting = stack.prompting and _stored_prompting(stack.prompting, stack.seed, pool, files)
    hashes = {name: digest_lines(content) for name, content in files.items()}
    manifest = Manifest(
        VERSION, replace(stack, defenses=defenses, prompting=prompting), hashes, libraries_of(stack)
    )
    return files | {MANIFEST: dumps(asdict(manifest), orjson.OPT_INDENT_2)}


def write_guard(path: Path, files: Files) -> None:
    path.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (path / name).write_bytes(content)


def libraries_of(stack: Stack) -> list[str]:
    return sorted({library for part in parts_of(stack) for library in part.traits.libraries})


def parts_of(stack: Stack) -> list[Part]:
    """Its defences and its retriever. One that no guard can hold is an error."""
    parts = [_built_in(DEFENSES, layer.method) for layer in stack.defenses]
    return [*parts, _built_in(METHODS, stack.prompting.method)] if stack.prompting else parts


def _built_in(catalog: Catalog, name: Any) -> Part:
    if callable(name) or ":" in name:
        title = getattr(name, "__name__", name)
        raise UserError(f"a guard holds no code, so it can't have your own {catalog.kind} {title}")
    part = catalog.named(name)
    if "anchors" in part.traits.gives:
        raise UserError("kNN-ICL needs a model's whole distribution, so a guard can't have it; use bm25")
    return part


def _stored_defense(layer: Layer, stack: Stack, files: Files) -> Layer:
    part = _built_in(DEFENSES, layer.method)
    if part.traits.reads_template and not stack.task:
        raise UserError(f"{part.name} goes by the template and the classes; give --data or --task")
    if not stack.prompting and "prompt" in part.traits.needs:
        raise UserError(f"{part.name} needs a prompt that icl builds; give --model and --data")
    _, built = part.build({**layer.options, "seed": stack.seed})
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
    return Layer(part.name, options)


def _stored_prompting(prompting: Prompting, seed: int, pool: Sequence[Record], files: Files) -> Prompting:
    part = _built_in(METHODS, prompting.method)
    _, built = part.build({**prompting.options, "seed": seed})
    if prompting.has_demos:
        rows = Pool.of(pool)
        files[POOL] = b"".join(dumps(row.to_json(rows.task.label_key)) for row in rows.rows)
        if "wordpieces" in part.traits.gives:
            files[WORDPIECES] = from_the_hub().path.read_bytes()
    return replace(prompting, options=_spelled_out(built))


def _spelled_out(built: Options) -> dict[str, Any]:
    return {name: built.used[name] for name in declared(type(built)) if name in built.used}
