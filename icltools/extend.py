"""The building blocks for parts of one's own. See docs/python.md#parts-of-your-own."""

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.constraints import sentence_similarity
from icltools.attacks.trial import Trial, apply, best_of
from icltools.attacks.words import Word, word_attack, words_of
from icltools.core.declared import Option
from icltools.core.options import Options
from icltools.core.traits import declares
from icltools.data.answers.reading import Reply
from icltools.data.languages.english_words import is_stop_word
from icltools.data.row import Edit
from icltools.data.tasks.example import Example, Prediction
from icltools.data.tasks.template import Prompt
from icltools.models.base import Backend, Question, Scores
from icltools.system.retrieval.ranked import top_matches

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
