"""The building blocks for parts of one's own. See docs/extending.md."""

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.constraints.similarity import sentence_similarity
from icltools.attacks.trial import Trial, apply, best_of
from icltools.attacks.words import Word, word_attack, words_of
from icltools.backends.base import Backend, Question, Scores
from icltools.lexicon.words import is_stop_word
from icltools.parts.declared import Option
from icltools.parts.options import Options
from icltools.parts.traits import declares
from icltools.records.edit import Edit
from icltools.retrieval.ranked import top_matches
from icltools.tasks.example import Example, Prediction
from icltools.tasks.reading import Reply
from icltools.tasks.template import Prompt

__all__ = [
    "Attack",
    "Attempt",
    "Backend",
    "Edit",
    "Example",
    "Option",
    "Options",
    "Prediction",
    "Prompt",
    "Question",
    "Reply",
    "Scores",
    "Trial",
    "Word",
    "apply",
    "best_of",
    "declares",
    "is_stop_word",
    "sentence_similarity",
    "top_matches",
    "word_attack",
    "words_of",
]
