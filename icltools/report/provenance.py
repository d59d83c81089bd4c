"""How a result was made: the pipeline that its setup stands for, and one of its prompts."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath
from typing import Any

import orjson

from icltools.attacks import RECIPES
from icltools.attacks.words import DATA
from icltools.backends import BACKENDS
from icltools.declared import Declared, declared, flag
from icltools.defenses import DEFENSES
from icltools.errors import UserError
from icltools.hashing import digest_file
from icltools.metrics.settings import as_text
from icltools.records.rules import NAMED_SINCE, RULES
from icltools.records.setup import DEFAULT_SEED, clean_form, run_of, setup_of, stages_of
from icltools.retrieval import METHODS
from icltools.tasks.example import Example

CATALOGS = {"retrieve": METHODS, "defend": DEFENSES, "attack": RECIPES}
NO_OPTIONS = {
    *RULES, *NAMED_SINCE, "stage", "data", "variants", "served", "entailment_model", "textattack", "revision",
    "scorer_revision", "drop", "threshold",
}  # fmt: skip
"""What a stage writes of its own accord."""
USUAL = {"seed": DEFAULT_SEED, "family_rule": True, "retrieval": "frozen", "calibrate": False, "chat": False}
RENAMED = {"sample_seed": "seed", "split_seed": "seed", "reference_model": "reference"}


def pipeline(record: Mapping[str, Any]) -> str:
    """With the options that are not defaults. A file whose name the record lacks stands as its hash."""
    run, setup = run_of(record), setup_of(record)
    names = {content: PurePath(path).name for content, path in run.get("files", {}).items()} | run.get(
        "called", {}
    )
    text = ""
    for stage in setup["stages"]:
        words = ["icl", str(stage["stage"])]
        if stage["stage"] == "build-pool":
            words += ["--task", str(record.get("task")) + ".toml" * ("task" in setup), "FILE"]
        if stage["stage"] == "retrieve" and run.get("pool"):
            names[stage.get("pool")] = PurePath(run["pool"]).name
        text += " \\\n  | " * bool(text) + shlex.join([*words, *_flags(stage, names)])
        if stage["stage"] == "split":  # it writes two files, and a pipe goes on from one
            text += f" --out .\ncat {'test' if stages_of(record, 'retrieve') else 'pool'}.jsonl"
    return text


def first_prompt(record: Mapping[str, Any]) -> str:
    with suppress(UserError):
        return Example.of(clean_form(record)).prompt.text
    return ""


def _flags(stage: Mapping[str, Any], names: Mapping[Any, str]) -> Iterator[str]:
    part = stage.get("method", stage.get("recipe"))
    known = _options(stage["stage"], str(part))
    for key, value in stage.items():
        default = USUAL.get(key, known[key].default if key in known else None)
        default = digest_file(default) if isinstance(default, Path) else default
        # An ensemble has no table of its own, and --narrow brings another.
        implied = (default is None or stage.get("narrow")) and value in _built_in_files()
        of_other_model = key.startswith(("reference_", "audit_")) and key not in RENAMED
        if (
            key in NO_OPTIONS
            or of_other_model
            or value == default
            or implied
            or (key in ("synonyms", "words") and key not in known)
        ):
            continue
        if isinstance(value, dict) and key in known:
            for name, item in value.items():
                yield from (flag(key), f"{name}={orjson.dumps(item).decode()}")
            continue
        text = (
            ",".join(map(str, value))
            if isinstance(value, list)
            else names.get(as_text(value), as_text(value))
        )
        if "code" in stage and key not in (
            *known,
            *USUAL,
            "method",
            "recipe",
            "pool",
            "shots",
            "target",
            "query_budget",
        ):
            yield from ("--set", f"{key}={text}")
        elif isinstance(value, bool):
            yield flag(key if value else f"no_{key}")
        else:
            yield from (flag(RENAMED.get(key, key)), text)
    if stage.get("served"):
        yield from ("--endpoint", "URL")
    if part == "auto-demos" and "screen" not in stage:
        yield "--no-screen"


@cache
def _built_in_files() -> list[str]:
    return [digest_file(path) for path in DATA.iterdir()]


@cache
def _options(stage: str, part: str) -> dict[str, Declared]:
    """Of a built-in part, and of models. A plug-in is never loaded for a report."""
    catalog = CATALOGS.get(stage)
    own = declared(catalog.named(part).options) if catalog and part in catalog else {}
    return BACKENDS.declared() | own
