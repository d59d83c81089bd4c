"""Kinds of answer. Each says how its answers are stored, predicted, judged and attacked."""

from collections.abc import Callable, Mapping
from typing import Any

from icltools.tasks.kinds.base import AnswerKind
from icltools.tasks.kinds.choice import Choice
from icltools.tasks.kinds.classes import Classes
from icltools.tasks.kinds.free_text import FreeText

__all__ = ["KINDS", "AnswerKind", "FreeText"]
KINDS: dict[str, Callable[[Mapping[str, Any]], AnswerKind]] = {
    "class": Classes,
    "choice": Choice,
    "text": FreeText,
    "translation": lambda definition: FreeText({"metric": "bleu", **definition}),
}
"""Each from a task file's content."""
