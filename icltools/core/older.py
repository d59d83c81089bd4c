"""All that icl knows of what its earlier releases stored. No other file has a case for them."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from icltools.core.hashing import has_hash

RULES = {
    "chat_rule": ("chat",),
    "logits_rule": ("model", "dtype"),
    "thought_rule": ("model", "chat"),
    "labels_rule": ("task", "template"),
    "stop_rule": ("task",),
    "reply_rule": ("task", "answers"),
    "mending_rule": ("defense",),
    "order_rule": ("defense", "retrieval"),
    "match_rule": ("task", "pool", "variants"),
    "idf_rule": ("task", "pool", "variants", "method"),
    "draw_rule": ("method", "per_query"),
    "words_rule": ("recipe",),
    "synonyms_rule": ("recipe", "narrow"),
    "similarity_rule": ("recipe", "narrow"),
    "bridge_rule": ("recipe",),
    "choices_rule": ("recipe",),
    "forgery_rule": ("recipe", "task", "template"),
    "scan_rule": (),
    "classes_rule": ("task",),
}
"""A stage with no `methods_version` names each correction that it followed. These settings decided which."""
SCORING_RULES = tuple(RULES)[:8]
"""Those that go with the model, and not with one part."""
NAMED_SINCE = (
    "embedder_revision",
    "similarity_model",
    "masked_model",
    "base_model",
    "default_prompt",
    "code",
    "adapt",
    "by_text",
)
"""Settings that such a stage may lack."""


def differs_only_in_age(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Whether two stages are from the same options, and perhaps from two releases."""
    apart = {key for key in {*old, *new} if old.get(key) != new.get(key)}
    return all(key in (*RULES, "methods_version") or (key in NAMED_SINCE and key not in old) for key in apart)


def demos_expected(retrieval: Mapping[str, Any], classes: int) -> int | None:
    """For a record with no hash of its demos: how many `retrieve` gave it, if its stage shows that."""
    if "shards" in retrieval or "code" in retrieval:
        return None
    return (
        classes * retrieval["shots_per_class"] if "shots_per_class" in retrieval else retrieval.get("shots")
    )


def hides_unreadable_replies(stage: Mapping[str, Any]) -> bool:
    """Whether a stage wrote a reply that it could not read just as it wrote a refusal."""
    return not stage.keys() & {"reply_rule", "methods_version"}


def is_uncompressed(path: Path) -> bool:
    """Release 1f6ab4f wrote plain text to --out FILE.gz."""
    with path.open("rb") as file:
        return file.read(1) == b"{"


def upgraded_guard(manifest: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has no `exchange`, and versions 1 and 2 have no `adapter`."""
    if manifest.get("version") not in (1, 2) or not isinstance(manifest.get("stack"), dict):
        return manifest
    added: dict[str, Any] = {"adapter": False}
    if manifest["version"] == 1:
        added["exchange"] = {"chat": False, "system": None, "reply": None, "refusal": []}
    return manifest | {"stack": manifest["stack"] | added}


_ATTACKED = (b'"stage":"attack"',)
_THREATS = ("slips", "query", "injection", "format", "demos", "pool", "weights")
_FILES = {
    "audit": {
        "verdict.jsonl": (b'{"threat":', b'"asr_ci":'),
        "report.html": (b"<title>icl audit:",),
        "junit.xml": (b'name="icl audit"',),
        "summary.md": (b"## icl audit:",),
        "findings.jsonl": (b'"stage":"scan-backdoor"',),
        **{f"{threat}.jsonl": _ATTACKED for threat in _THREATS},
    },
    "harden": {
        "result.jsonl": (b'{"status":', b'"reason":'),
        "report.html": (b"<title>icl harden:",),
        "before.jsonl": _ATTACKED,
        "after.jsonl": _ATTACKED,
    },
}
"""By command, each name with the texts that such a file holds. The first is the one that a run wrote last."""
COPYING_SECONDS = 5
"""So much later than that one, a file may have been copied or checked out."""


def mark_of(command: str) -> str:
    """The empty file that stood in such a folder."""
    return f".icl-{command}"


def unlisted_files(folder: Path, command: str) -> list[str]:
    """Release bfb943d kept no ledger. In its folders, icl's files are known by their form and their age."""
    forms = _FILES[command]
    fitting = [
        name
        for name, texts in forms.items()
        if (folder / name).is_file() and all(text in (folder / name).read_bytes() for text in texts)
    ]
    names = []
    if (folder / mark_of(command)).exists():
        names = [name for name in (mark_of(command), ".progress") if (folder / name).exists()]
    if (last := next(iter(forms))) in fitting:
        latest = (folder / last).stat().st_mtime + COPYING_SECONDS
        names += [name for name in fitting if (folder / name).stat().st_mtime <= latest]
    elif names:
        names += fitting
    return [*names, *_unchanged_guard(folder)] if names and command == "harden" else names


def _unchanged_guard(folder: Path) -> list[str]:
    """Its files lay at the top, beside the evidence."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        hashes = orjson.loads((folder / "guard.json").read_bytes())["files"]
        if all(Path(name).name == name and has_hash(folder / name, own) for name, own in hashes.items()):
            return ["guard.json", *hashes]
    return []
