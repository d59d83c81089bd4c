"""Kinds of answer. Each says how its answers are stored, predicted, judged and attacked."""

from collections.abc import Callable, Mapping
from typing import Any

from icltools.data.answers.base import AnswerKind
from icltools.data.answers.choice import Choice
from icltools.data.answers.classes import Classes
from icltools.data.answers.free_text import FreeText

__all__ = ["KINDS", "AnswerKind", "FreeText"]
KINDS: dict[str, Callable[[Mapping[str, Any]], AnswerKind]] = {
    "class": Classes,
    "choice": Choice,
    "text": FreeText,
    "translation": lambda definition: FreeText({"metric": "bleu", **definition}),
}
"""Each from a task file's content."""
