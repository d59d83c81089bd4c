"""BERT-Attack's proposals with no list of synonyms: an entailment model decides which keep the meaning."""

from functools import partial

from icltools.attacks.attempt import Attack
from icltools.attacks.constraints.similarity import SimilarityOptions, sentence_similarity
from icltools.attacks.meaning import NEGATIONS, may_misspell
from icltools.attacks.transformations.synonyms import Candidates
from icltools.attacks.words import Word, WordOptions, word_attack
from icltools.backends.naming import helper_commit
from icltools.lexicon import wordnet
from icltools.lexicon.inflections import readings
from icltools.lexicon.words import is_stop_word, like
from icltools.parts.traits import declares


class ContextualOptions(WordOptions, SimilarityOptions):
    candidates: Candidates = 24
    keep_meaning = True


@declares(threat="query")
def recipe(options: ContextualOptions) -> Attack:
    """Dictionary words that BERT proposes and that keep the meaning, in the query."""
    from icltools.attacks.transformations.masked_lm import BERT, MaskedModel

    commit = helper_commit(options, "masked_model", BERT)
    model = partial(options.load, MaskedModel, commit, options.device, options.dtype, options.candidates)

    options.follow(similarity_rule=True)

    def allowed(word: Word, new: str) -> bool:
        return bool(readings(new)) and not (
            is_stop_word(new) or new in NEGATIONS or wordnet.opposed(word.text, new)
        )

    def replacements(word: Word) -> list[str]:
        return [like(word.text, new) for new in model()(word) if allowed(word, new)]

    return word_attack(options, replacements, editable=may_misspell, checks=[sentence_similarity(options)])
