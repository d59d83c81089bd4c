"""TextBugger (Li et al. 2019): typos and a few synonyms.

The similarity is all-MiniLM-L6-v2's, which falls much further for a typo than the Universal Sentence
Encoder's does, so the threshold is lower than the original's.
"""

from icltools.attacks.attempt import Attack
from icltools.attacks.constraints import sentence_similarity
from icltools.attacks.synonyms import synonyms
from icltools.attacks.typos import bugs
from icltools.attacks.words import word_attack
from icltools.options import Options

MIN_SIMILARITY = 0.75


def recipe(options: Options, *, in_demos: bool = False) -> Attack:
    """Typos and synonyms in the query."""
    near = synonyms(options, 5)
    similar = sentence_similarity(options, MIN_SIMILARITY)
    return word_attack(options, lambda word: [*bugs(word), *near(word)], [similar], in_demos=in_demos)
