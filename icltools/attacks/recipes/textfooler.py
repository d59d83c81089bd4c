"""TextFooler (Jin et al. 2020): synonyms of the same part of speech.

No package ships the original's counter-fitted vectors, so the default synonyms are WordNet's. The similarity
is all-MiniLM-L6-v2's, in place of the Universal Sentence Encoder's.
"""

from typing import Annotated

from icltools.attacks.attempt import Attack
from icltools.attacks.constraints.similarity import SimilarityOptions, sentence_similarity
from icltools.attacks.transformations.grammar import same_part_of_speech
from icltools.attacks.transformations.synonyms import SynonymOptions, synonyms
from icltools.attacks.words import Replacements, WordOptions, word_attack
from icltools.basics.hashing import digest_file
from icltools.lexicon import wordnet
from icltools.parts.declared import Option
from icltools.parts.options import Options
from icltools.parts.traits import declares


class TextFoolerOptions(WordOptions, SynonymOptions, SimilarityOptions):
    synonyms = wordnet.WIDE_TABLE
    narrow: Annotated[
        bool | None, Option("The first release's candidates: main senses only, and the same inflection.")
    ] = None


@declares(threat="query")
def recipe(options: TextFoolerOptions) -> Attack:
    """Synonyms in the query."""
    near, similar = replacements(options), [sentence_similarity(options)]
    options.follow(similarity_rule=not options.narrow)
    return (
        word_attack(options, near, similar) if options.narrow else word_attack(options, near, checks=similar)
    )


def replacements(given: Options) -> Replacements:
    options = TextFoolerOptions.of(given)
    if options.narrow and options.synonyms == wordnet.WIDE_TABLE:
        options.synonyms = wordnet.TABLE
        options.note(synonyms=digest_file(wordnet.TABLE))
    options.follow(synonyms_rule=not options.narrow)
    near = synonyms(options)
    # The wide table is by part of speech and inflected already, and "boring" is an adjective there alone.
    if options.synonyms == wordnet.WIDE_TABLE:
        return near
    return lambda word: [
        new for new in near(word) if same_part_of_speech(word, new, inflected=bool(options.narrow))
    ]
