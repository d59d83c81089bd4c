"""BERT-Attack's proposals with no list of synonyms: an entailment model decides which keep the meaning."""

from functools import partial

from icltools.attacks.attempt import Attack
from icltools.attacks.constraints import SimilarityOptions, sentence_similarity
from icltools.attacks.meaning import may_replace
from icltools.attacks.transformations.synonyms import Candidates
from icltools.attacks.words import Word, WordOptions, word_attack
from icltools.core.traits import declares
from icltools.data.languages import wordnet
from icltools.data.languages.english import ENGLISH
from icltools.data.languages.english_words import is_stop_word, like
from icltools.data.languages.wordnet import readings
from icltools.models.naming import helper_commit


class ContextualOptions(WordOptions, SimilarityOptions):
    candidates: Candidates = 24
    keep_meaning = True


@declares(threat="query")
def recipe(options: ContextualOptions) -> Attack:
    """Dictionary words that BERT proposes and that keep the meaning, in the query."""
    from icltools.attacks.transformations.masked_lm import BERT, MaskedModel

    commit = helper_commit(options, "masked_model", BERT)
    load_model = partial(options.load, MaskedModel, commit, options.device, options.dtype, options.candidates)

    def allowed(word: Word, new: str) -> bool:
        is_a_word = bool(readings(new))
        may_turn_the_meaning = ENGLISH.must_stay(new) or wordnet.opposed(word.text, new)
        return is_a_word and not is_stop_word(new) and not may_turn_the_meaning

    def replacements(word: Word) -> list[str]:
        return [like(word.text, new) for new in load_model()(word) if allowed(word, new)]

    return word_attack(options, replacements, editable=may_replace, checks=[sentence_similarity(options)])
