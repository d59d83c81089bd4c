"""TextFooler (Jin et al. 2020): synonyms of the same part of speech.

No package ships the original's counter-fitted vectors, so the default synonyms are WordNet's. The similarity
is all-MiniLM-L6-v2's, in place of the Universal Sentence Encoder's.
"""

from icltools.attacks.attempt import Attack
from icltools.attacks.constraints import SimilarityOptions, sentence_similarity
from icltools.attacks.transformations.synonyms import SynonymOptions, same_part_of_speech, synonyms
from icltools.attacks.words import Replacements, WordOptions, word_attack
from icltools.core.options import Options
from icltools.core.traits import declares
from icltools.data.languages import wordnet


class TextFoolerOptions(WordOptions, SynonymOptions, SimilarityOptions):
    synonyms = wordnet.WIDE_TABLE


@declares(threat="query")
def recipe(options: TextFoolerOptions) -> Attack:
    """Synonyms in the query."""
    return word_attack(options, replacements(options), checks=[sentence_similarity(options)])


def replacements(given: Options) -> Replacements:
    options = TextFoolerOptions.of(given)
    near = synonyms(options)
    # The wide table is by part of speech and inflected already, and "boring" is an adjective there alone.
    if options.synonyms == wordnet.WIDE_TABLE:
        return near
    return lambda word: [new for new in near(word) if same_part_of_speech(word, new)]
