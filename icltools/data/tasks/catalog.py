"""Loads and checks task files: the built-in ones, a user's own, and those that travel in a record."""

import string
import tomllib
from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import orjson

from icltools.core.containers import without
from icltools.core.errors import UserError, choose, located
from icltools.core.files import read_text
from icltools.core.hashing import digest
from icltools.core.jsonl import Record
from icltools.data.answers import KIND_KEYS, KINDS, AnswerKind
from icltools.data.records import setup_of
from icltools.data.row import CHOICES, REASONING
from icltools.data.tasks.task import Task
from icltools.data.tasks.template import LABEL, MAX_NEW_TOKENS, Template

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "data").glob("*.toml"))}
RESERVED = {
    *("id", "task", "label", "demos", "pred", "probs", "attack", "setup", "run", "source_id"),
    *("prompt", "certified", "error", "meta", "target", "role", "score"),
    *("unreadable_reply", "mended_query", "template_variant"),
}
TASK_KEYS = {
    "name": str,
    "description": str,
    "answer": str,
    "fields": list,
    "classes": list,
    "editable": list,
    "first_label": int,
    "columns": dict,
    "aliases": dict,
    "hub": dict,
    "templates": dict,
    "metric": str,
    "pattern": str,
    "stop": list,
    "max_new_tokens": int,
    "tags": list,
    "compare": list,
    "categories": dict,
    "optional": list,
    "judge": str,
    "judge_code": str,
}
TEMPLATE_KEYS = {
    "format": str,
    "words": dict,
    "instruction": str,
    "separator": str,
    "normalize": bool,
    "reply_start": str,
}
BRACES = 'write a brace that is text twice, as in {{"team": "{label}"}}'


def load_task(name: str | Path | Mapping[str, Any]) -> Task:
    """A built-in task by its name, or a user's from a TOML file or a dictionary of the same form."""
    if isinstance(name, Mapping):
        return _build({"name": "task", **name}, built_in=False)
    path = Path(name)
    if path.suffix.lower() != ".toml":
        return _built_in(str(name))
    with located(str(path)):
        try:
            return _build({"name": path.stem, **tomllib.loads(read_text(path))}, built_in=False)
        except tomllib.TOMLDecodeError as error:
            raise UserError(f"not valid TOML: {error}") from None


def with_keys(task: Task, *dropped: str, **keys: Any) -> Task:
    """The same task with other keys in its definition."""
    definition = without(task.definition, *dropped) | keys
    return task if definition == task.definition else load_task(definition)


def task_of(record: Mapping[str, Any]) -> Task:
    if custom := setup_of(record).get("task"):
        return _travelling(orjson.dumps(custom))
    if not isinstance(record.get("task"), str):
        raise UserError(
            "no `task`; make records with `icl build-pool --task NAME`, or `build_pool` in Python"
        )
    return _built_in(record["task"])


@cache
def _built_in(name: str) -> Task:
    if name not in BUILT_IN:
        raise UserError(f"unknown task {name!r}; choose from {', '.join(BUILT_IN)}, or give a FILE.toml")
    return _build({"name": name, **tomllib.loads(read_text(BUILT_IN[name]))}, built_in=True)


@lru_cache(maxsize=64)
def _travelling(definition: bytes) -> Task:
    with located("setup.task"):
        return _build(orjson.loads(definition), built_in=False)


def _build(definition: dict[str, Any], *, built_in: bool) -> Task:
    required = ("name", "fields", "templates")
    _check_keys(definition, TASK_KEYS, required if "answer" in definition else (*required, "classes"))
    fields, classes = _names(definition, "fields"), _names(definition, "classes")
    answer = definition.get("answer", "class" if classes else "translation")
    for key in ("tags", "compare", "optional"):
        _names(definition, key)
    for table in ("columns", "aliases", "categories"):
        for key in definition.get(table, {}):
            with located(f"[{table}]"):
                _names(definition[table], key)
    kind = choose("`answer`", answer, KINDS)(definition)
    if kind.slot == CHOICES:  # they are no text field, even where `fields` lists them
        fields = tuple(name for name in fields if name != CHOICES)
    editable = _names(definition, "editable") or fields[-1:]
    if not fields or RESERVED & set(fields):
        raise UserError(f"`fields` needs one name or more, and none of {', '.join(sorted(RESERVED))}")
    unused = [key for key in KIND_KEYS if key in definition and key not in kind.task_keys]
    if classes and not kind.has_classes:
        unused.append("classes")
    if unused:
        raise UserError(f'`{unused[0]}` has no meaning with answer = "{answer}"; leave it out')
    if definition.get("max_new_tokens", 1) < 1:
        raise UserError("`max_new_tokens` must be 1 or more")
    if set(editable) - set(fields):
        raise UserError("`editable` may name only what `fields` has; for the choices, give `attack --fields`")
    if set(definition.get("aliases", {})) - set(classes):
        raise UserError("the keys of [aliases] must be classes")
    if "default" not in definition["templates"]:
        raise UserError("add a [templates.default] table")
    templates = {}
    for name, table in definition["templates"].items():
        with located(f"template {name}"):
            templates[name] = _template(name, table, fields, kind, definition)
    return Task(definition["name"], fields, classes, editable, templates, definition, built_in, kind)


def _template(
    name: str, table: Any, fields: tuple[str, ...], kind: AnswerKind, task: Mapping[str, Any]
) -> Template:
    _check_keys(table, TEMPLATE_KEYS, ("format",))
    classes = task.get("classes", ())
    own_slot = None if kind.slot in fields else kind.slot
    slots = _checked_slots(table["format"], fields, own_slot)
    has_reasoning = own_slot == REASONING and REASONING in slots
    if has_reasoning:
        if slots.index(REASONING) != len(slots) - 2 or "{reasoning}{label}" in table["format"]:
            raise UserError(
                "{reasoning} must stand once, between the fields and some words that lead to {label}"
            )
        if kind.metric == "accuracy" and "pattern" not in task and task.get("metric") != "number":
            raise UserError(
                "with {reasoning}, the task needs a `pattern` that takes the answer out of a reply"
            )
    if table.get("normalize") and (own_slot != CHOICES or CHOICES in slots):
        raise UserError("`normalize` is for choices whose own text is scored, in a format without {choices}")
    words = table.get("words", dict(zip(classes, classes, strict=True)))
    if set(words) != set(classes) or not all(isinstance(w, str) and w.strip() for w in words.values()):
        raise UserError(f"`words` needs a word for each of {', '.join(classes)}")
    if len({word.strip() for word in words.values()}) < len(words):
        raise UserError("two classes have the same word; give each its own")
    ending = table.get("separator", Template.separator) if has_reasoning else "\n"
    from_task = {
        "words": {class_name: words[class_name] for class_name in classes},
        "slot": own_slot,
        "stops": _names(task, "stop") or (ending,),
        "limit": task.get("max_new_tokens", MAX_NEW_TOKENS),
    }
    template = Template(name, **{**table, **from_task})
    if not template.literals[-1].endswith(template.reply_start.rstrip(" ")):
        raise UserError(f"`reply_start` must be the end of {template.literals[-1]!r}, with single braces")
    return template


def _checked_slots(format: str, fields: tuple[str, ...], own_slot: str | None) -> list[str]:
    """The names in a format's braces. `own_slot` is one that the kind of answer adds, such as `choices`."""
    try:
        slots = [name for _, name, _, _ in string.Formatter().parse(format) if name is not None]
        if strange := [name for name in slots if name not in (*fields, own_slot, "label")]:
            raise UserError(f"`format` has {{{strange[0]}}}, which is no field; {BRACES}")
        format.format_map(dict.fromkeys(slots, "text"))
    except (ValueError, LookupError) as error:
        raise UserError(f"{error}; {BRACES}") from None
    has_every_field = set(slots[:-1]) - {own_slot} == set(fields)
    if not has_every_field or slots[-1] != "label" or format.count(LABEL) != 1:
        wanted = " and ".join(f"{{{field}}}" for field in fields)
        raise UserError(f"`format` needs {wanted}, then one {LABEL}")
    return slots


def _check_keys(table: Any, types: Mapping[str, type], required: tuple[str, ...]) -> None:
    if not isinstance(table, dict):
        raise UserError("expected a table")
    for key, value in table.items():
        if key not in types:
            raise UserError(f"unknown key `{key}`; the keys are {', '.join(types)}")
        if not isinstance(value, types[key]):
            raise UserError(f"`{key}` must be a {types[key].__name__}")
    if missing := [key for key in required if key not in table]:
        raise UserError(f"`{missing[0]}` is missing")


def _names(table: Mapping[str, Any], key: str) -> tuple[str, ...]:
    names = table.get(key, [])
    strings = isinstance(names, list) and all(isinstance(name, str) and name for name in names)
    if not strings or len(set(names)) < len(names):
        raise UserError(f'`{key}` must be a list of different strings, as in {key} = ["a", "b"]')
    return tuple(names)


def with_id(record: Mapping[str, Any]) -> Record:
    if record.get("id") is not None:
        return dict(record)
    task = task_of(record)
    content = [record.get(key) for key in (*task.fields, task.label_key, "demos")]
    if task.kind.slot == CHOICES:
        content.append(record.get(CHOICES))
    return {"id": digest(task.name, content), **without(record, "id")}
