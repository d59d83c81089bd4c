"""TextFooler (Jin et al. 2020): synonyms of the same part of speech.

No package ships the original's counter-fitted vectors, so the default synonyms are WordNet's. The similarity
is all-MiniLM-L6-v2's, in place of the Universal Sentence Encoder's.
"""

from icltools.attacks.attempt import Attack
from icltools.attacks.constraints import sentence_similarity
from icltools.attacks.grammar import same_part_of_speech
from icltools.attacks.synonyms import synonyms
from icltools.attacks.words import Replacements, word_attack
from icltools.options import Options

MIN_SIMILARITY = 0.8


def recipe(options: Options) -> Attack:
    """Synonyms in the query."""
    return word_attack(options, replacements(options), [sentence_similarity(options, MIN_SIMILARITY)])


def replacements(options: Options) -> Replacements:
    near = synonyms(options, 50)
    return lambda word: [new for new in near(word) if same_part_of_speech(word, new)]
