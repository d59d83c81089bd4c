"""Kinds of answer. Each says how its answers are stored, predicted, judged and attacked."""

from icltools.tasks.kinds.base import AnswerKind
from icltools.tasks.kinds.classes import Classes
from icltools.tasks.kinds.translation import Translation

KINDS: dict[str, AnswerKind] = {"class": Classes(), "translation": Translation()}
