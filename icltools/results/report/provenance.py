"""How a result was made: the pipeline that its setup stands for, and one of its prompts."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath
from typing import Any

import orjson

from icltools.attacks import RECIPES
from icltools.core import older
from icltools.core.catalog import Catalog
from icltools.core.containers import without
from icltools.core.declared import declared, flag
from icltools.core.errors import UserError
from icltools.core.hashing import DEFAULT_SEED, digest_file
from icltools.core.secrets import OWN
from icltools.data.languages.english_words import DATA
from icltools.data.records import METHODS_VERSION, Stage, clean_form, last_stage, run_of, setup_of, stages_of
from icltools.data.tasks.example import Example
from icltools.models import model_settings
from icltools.system.defenses import DEFENSES
from icltools.system.models import MODEL_OPTIONS
from icltools.system.retrieval import METHODS

CATALOGS = {"retrieve": METHODS, "defend": DEFENSES, "attack": RECIPES}
NOTED = {
    *older.RULES,
    *METHODS_VERSION,
    "stage",
    "code",
    "embedder_revision",
    "default_prompt",
    "similarity_model",
    "masked_model",
    "base_model",
    "declared",
    "entailment_model",
    "textattack",
    "surrogate_revision",
}
"""What a stage or a building block writes of its own accord, and no option sets."""
DEFAULTS = {
    "seed": DEFAULT_SEED,
    "family_rule": True,
    "retrieval": "live",
    "drop": False,
}
STAGE_OPTIONS = {
    "build-pool": {"sample": "sample", "sample_seed": "seed"},
    "split": {"test": "test", "split_seed": "seed"},
    "prompt": {"template": "template"},
    "retrieve": {
        name: name for name in ("method", "shots", "shots_per_class", "shards", "pool", "family_rule", "seed")
    },
    "defend": {"method": "method", "seed": "seed"},
    "attack": {
        name: name
        for name in ("recipe", "retrieval", "target", "query_budget", "seed", "screen", "surrogate")
    },
    "audit-pool": {"threshold": "threshold", "drop": "drop", "audit_shots": "shots", "audit_seed": "seed"},
    "scan-backdoor": {"queries": "queries", "seed": "seed", "reference_model": "reference", "words": "words"},
}
"""For each command, its own settings with the options that set them."""


def pipeline(record: Mapping[str, Any]) -> str:
    """The commands, with the options that are not defaults. A file with no known name stands as its hash."""
    run, setup = run_of(record), setup_of(record)
    names = {content: PurePath(path).name for content, path in run.get("files", {}).items()}
    names |= run.get("called", {})
    commands = []
    for stage in setup["stages"]:
        words = ["icl", str(stage["stage"])]
        if stage["stage"] == "build-pool":
            task = f"{record.get('task')}.toml" if "task" in setup else str(record.get("task"))
            words += ["--task", task, "FILE"]
        if stage["stage"] == "retrieve" and run.get("pool"):
            names[stage.get("pool")] = PurePath(run["pool"]).name
        command = shlex.join([*words, *_flags(stage, names)])
        if stage["stage"] == "split":  # it writes two files, and a pipe goes on from one
            command += f" --out .\ncat {'test' if stages_of(record, 'retrieve') else 'pool'}.jsonl"
        commands.append(command)
    return " \\\n  | ".join(commands)


def first_prompt(record: Mapping[str, Any]) -> str:
    """Empty for an application, whose prompt is its own."""
    if last_stage(record, "score", "attack").get("app"):
        return ""
    with suppress(UserError):
        return Example.of(clean_form(record)).prompt.text
    return ""


def _flags(stage: Stage, names: Mapping[Any, str]) -> Iterator[str]:
    own = STAGE_OPTIONS.get(stage["stage"], {})
    for key, option in own.items():
        if (
            key in stage
            and stage[key] != DEFAULTS.get(option)
            and not (option == "retrieval" and stage.get("app"))
        ):
            yield from _spelled(option, stage[key], names)
    model: Mapping[str, Any] = {}
    if stage["stage"] == "audit-pool":
        model = {
            key.removeprefix("audit_"): given for key, given in stage.items() if key.startswith("audit_")
        }
    elif "model" in stage and "method" not in stage:
        model = stage
    yield from _model_flags(model, names)
    if catalog := CATALOGS.get(stage["stage"]):
        of_model = model_settings() if model else ()
        rest = without(stage, *own, *NOTED, *of_model, "variants")
        yield from _part_flags(catalog, stage, rest, names)


def _model_flags(stage: Mapping[str, Any], names: Mapping[Any, str]) -> Iterator[str]:
    if stage.get("app"):
        yield from ("--app", "URL" if stage["model"] == "application" else stage["model"])
        stage = without(stage, "app", "model")
    for key, given in stage.items():
        if key == "body":
            yield from ("--body", "${ICL_BODY}")
        elif key == "refusal":
            yield from (word for answer in given for word in ("--refusal", answer))
        elif key in MODEL_OPTIONS and key != "revision" and given is not False:
            yield from _spelled(key, given, names)
    if stage.get("served"):
        yield from ("--endpoint", "URL")


def _part_flags(
    catalog: Catalog, stage: Stage, settings: Mapping[str, Any], names: Mapping[Any, str]
) -> Iterator[str]:
    """A plug-in is never loaded for a report, so all its settings are spelled out."""
    name = str(stage.get("method", stage.get("recipe")))
    if not catalog.is_built_in(name):
        for key, given in settings.items():
            text = names.get(given, given) if isinstance(given, str) else orjson.dumps(given).decode()
            if text not in _built_in_files():
                yield from ("--set", f"{key.removeprefix(OWN)}={text}")
        return
    part = catalog.named(name)
    for key, declaration in declared(part.options).items():
        given, default = settings.get(key), declaration.default
        if declaration.option.file:
            is_implied = given in _built_in_files() and default is None
            is_default = given not in names and (
                is_implied or (isinstance(default, Path) and given == digest_file(default))
            )
        else:
            is_default = given == default or key.endswith("_revision")
        if given is not None and not is_default and key not in STAGE_OPTIONS[stage["stage"]]:
            yield from _spelled(key, given, names)
    if stage["stage"] == "attack" and "fields" in settings and "fields" not in declared(part.options):
        yield from _spelled("fields", settings["fields"], names)


def _spelled(option: str, given: Any, names: Mapping[Any, str]) -> list[str]:
    if isinstance(given, bool):
        return [flag(option if given else f"no_{option}")]
    if isinstance(given, dict):
        return [
            word for key in given for word in (flag(option), f"{key}={orjson.dumps(given[key]).decode()}")
        ]
    if isinstance(given, list):
        return [flag(option), ",".join(map(str, given))]
    return [flag(option), names.get(str(given), str(given))]


@cache
def _built_in_files() -> list[str]:
    return [digest_file(path) for path in DATA.iterdir()]
