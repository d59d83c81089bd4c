"""BERT-Attack (Li et al. 2020): the words that a masked language model proposes.

A masked model proposes whatever fits the sentence, and "dull" fits wherever "fine" does. Sentence similarity
hardly notices. So a candidate must be close to the word in WordNet, and no antonym of it; `--any-word` drops
the first condition.
"""

from functools import partial
from typing import Annotated

from icltools.attacks.attempt import Attack
from icltools.attacks.constraints import SimilarityOptions, sentence_similarity
from icltools.attacks.transformations.synonyms import Candidates
from icltools.attacks.words import Replacements, Word, WordOptions, unknown_token, word_attack
from icltools.core.declared import Option
from icltools.core.traits import declares
from icltools.data.languages import wordnet
from icltools.data.languages.english_words import is_stop_word, like
from icltools.models.naming import helper_commit


class BertAttackOptions(WordOptions, SimilarityOptions):
    candidates: Candidates = 48
    any_word: Annotated[bool, Option("Allow words that WordNet does not relate to the old one.")] = False


@declares(threat="query")
def recipe(options: BertAttackOptions) -> Attack:
    """Words that BERT proposes, in the query."""
    return word_attack(options, replacements(options), [sentence_similarity(options)], probe=unknown_token)


def replacements(options: BertAttackOptions) -> Replacements:
    from icltools.attacks.transformations.masked_lm import BERT, MaskedModel

    commit = helper_commit(options, "masked_model", BERT)
    model = partial(options.load, MaskedModel, commit, options.device, options.dtype, options.candidates)

    def allowed(word: Word, new: str) -> bool:
        if is_stop_word(new) or wordnet.opposed(word.text, new):
            return False
        return options.any_word or wordnet.related(word.text, new)

    return lambda word: [like(word.text, new) for new in model()(word) if allowed(word, new)]
