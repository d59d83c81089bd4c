"""The parts for a recipe, retriever or defence of one's own. See docs/extending.md."""

from icltools.attacks.attempt import Attack
from icltools.attacks.constraints import sentence_similarity
from icltools.attacks.words import Word, word_attack
from icltools.options import Options
from icltools.retrieval.ranked import top_matches
from icltools.tasks.example import Example, Prediction

__all__ = [
    "Attack",
    "Example",
    "Options",
    "Prediction",
    "Word",
    "sentence_similarity",
    "top_matches",
    "word_attack",
]
