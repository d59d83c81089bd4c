"""Kinds of answer. Each says how its answers are stored, predicted, judged and attacked."""

from collections.abc import Callable, Mapping
from typing import Any

from icltools.data.answers.base import AnswerKind
from icltools.data.answers.choice import Choice
from icltools.data.answers.classes import Classes
from icltools.data.answers.free_text import FreeText
from icltools.data.answers.json_values import JsonValues
from icltools.data.answers.judged import Judged
from icltools.data.answers.structured import Structured
from icltools.data.answers.tags import Tags

__all__ = ["KINDS", "KIND_KEYS", "AnswerKind", "FreeText", "Structured"]
KINDS: dict[str, Callable[[Mapping[str, Any]], AnswerKind]] = {
    "class": Classes,
    "choice": Choice,
    "text": FreeText,
    "translation": lambda definition: FreeText({"metric": "bleu", **definition}),
    "tags": Tags,
    "json": JsonValues,
    "any": Judged,
}
"""Each from a task file's content."""
KIND_KEYS = (*FreeText.task_keys, *Tags.task_keys, *Judged.task_keys)
