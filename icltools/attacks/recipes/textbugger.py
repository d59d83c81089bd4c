"""TextBugger (Li et al. 2019): typos and a few synonyms.

The similarity is all-MiniLM-L6-v2's, which falls much further for a typo than the Universal Sentence
Encoder's does, so the threshold is lower than the original's.
"""

from icltools.attacks.attempt import Attack
from icltools.attacks.constraints import SimilarityOptions, sentence_similarity
from icltools.attacks.transformations.bugs import bugs
from icltools.attacks.transformations.synonyms import SynonymOptions, synonyms
from icltools.attacks.words import WordOptions, word_attack
from icltools.core.traits import declares


class TextBuggerOptions(WordOptions, SynonymOptions, SimilarityOptions):
    candidates = 5
    min_similarity = 0.75


@declares(threat="query")
def recipe(options: TextBuggerOptions, *, in_demos: bool = False) -> Attack:
    """Typos and synonyms in the query."""
    near, similar = synonyms(options), sentence_similarity(options)
    return word_attack(options, lambda word: [*bugs(word), *near(word)], [similar], in_demos=in_demos)
