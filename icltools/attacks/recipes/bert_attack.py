"""BERT-Attack (Li et al. 2020): the words that a masked language model proposes.

A masked model proposes whatever fits the sentence, and "dull" fits wherever "fine" does. Sentence similarity
hardly notices. So a candidate must be close to the word in WordNet, and no antonym of it; `--any-word` drops
the first condition.
"""

from functools import cache

from icltools.attacks import wordnet
from icltools.attacks.attempt import Attack
from icltools.attacks.constraints import sentence_similarity
from icltools.attacks.words import Replacements, Word, is_stop_word, like, unknown_token, word_attack
from icltools.options import Options

MIN_SIMILARITY = 0.8


def recipe(options: Options) -> Attack:
    """Words that BERT proposes, in the query."""
    similar = sentence_similarity(options, MIN_SIMILARITY)
    return word_attack(options, replacements(options), [similar], probe=unknown_token)


def replacements(options: Options) -> Replacements:
    from icltools.attacks.masked_lm import BERT, MaskedModel

    count, any_word = options.get("candidates", 48), options.get("any_word", False)
    commit = options.helper("masked_model", BERT)
    model = cache(lambda: MaskedModel(commit, options.device, options.dtype, count))

    def allowed(word: Word, new: str) -> bool:
        if is_stop_word(new) or wordnet.opposed(word.text, new):
            return False
        return any_word or wordnet.related(word.text, new)

    return lambda word: [like(word.text, new) for new in model()(word) if allowed(word, new)]
