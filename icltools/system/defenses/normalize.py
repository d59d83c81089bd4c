"""Spelling correction in front of the model (Pruthi et al. 2019)."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated

import regex

from icltools.core.declared import Option
from icltools.core.files import read_text
from icltools.core.traits import declares
from icltools.data.languages.english_words import like, nearest_words, other_ends, word_counts
from icltools.data.tasks.pool import Pool
from icltools.data.text import WORD
from icltools.system.defenses import Defense
from icltools.system.defenses.mending import RejectOptions, folded, mending, settled

SHORTEST = 4
"""A shorter word is one edit from too many others."""
LONG_NAME, LONG_ACRONYM = 8, 6
COMMON = 2_000_000
"""A count in SymSpell's dictionary. A word with a capital is only ever mended into one that is so common."""
CONTRACTION = regex.compile(
    r"(?:do|does|did|is|are|was|were|has|have|had|could|would|should|might|must|need|ought|dare|ai|ca|wo|sha)"
    r"nt?(?:ve)?|(?:you|they)(?:re|ve|ll|d)|(?:that|what|there|who|how|here|she)(?:s|ll)|weve|(?:c|w|sh)ouldve"
)
"""As people type them with no apostrophe. Mending "wasnt" into "want" would remove a negation."""
LETTERS = regex.compile(r"\p{L}[\p{L}\p{M}\p{Cf}]*\p{L}\p{M}*|\p{L}")
BETWEEN_FLAGS = regex.compile(r"\P{Regional_Indicator}+")
"""`WORD` takes quadratic time on a run of flags, so it is given only what stands between them."""


class NormalizeOptions(RejectOptions):
    pool: Annotated[
        Path | None, Option("Rows whose words are left alone. Default: the records' own pool.", file=True)
    ] = None
    keep_words: Annotated[Path | None, Option("A file of further words to leave alone.", file=True)] = None


@declares(threat=["query", "slips"], acts_on="input")
def defense(options: NormalizeOptions) -> Defense:
    """Folds look-alike characters, and mends English words that are one typo from a known one."""
    known = kept_words(options)
    return mending(lambda example, text: normalized(text, known), options.reject)


def kept_words(options: NormalizeOptions, fewest_rows: int = 1) -> frozenset[str]:
    """The user's own, and those that so many rows of the pool have."""
    known = words_in([read_text(options.keep_words)] if options.keep_words else [])
    if options.pool:
        rows_with = options.keeper.keep((words_in, options.used["pool"]), partial(_pool_words, options.pool))
        known |= {word for word, count in rows_with.items() if count >= fewest_rows}
    return known


def words_in(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(word.lower() for text in texts for word in LETTERS.findall(text))


def _pool_words(path: Path) -> Counter[str]:
    """How many texts have each. DARD's variants are left out, since their typos are there on purpose."""
    texts = {row.text for row in Pool.read(path).rows if not row.source_id}
    return Counter(word for text in texts for word in words_in([text]))


@lru_cache(maxsize=4096)
def normalized(text: str, known: frozenset[str] = frozenset()) -> str | None:
    """The text with its look-alikes folded and its typos mended. The `known` words are no typos."""
    return settled(partial(_one_pass, known), text)


def _one_pass(known: frozenset[str], text: str) -> str:
    def spelled(word: regex.Match[str]) -> str:
        if any(character.isdigit() for character in word[0]):
            return word[0]
        return LETTERS.sub(lambda part: part[0] if part[0].lower() in known else _nearest(part[0]), word[0])

    return BETWEEN_FLAGS.sub(lambda piece: WORD.sub(spelled, piece[0]), without_look_alikes(text))


def without_look_alikes(text: str) -> str:
    """Fold look-alikes. A word of another script stays, unless it passes for Latin among Latin words."""
    if text.isascii():
        return text
    mostly_latin = 2 * len(regex.findall(r"\p{Latin}", text)) > len(regex.findall(r"\p{L}", text))

    def unmasked(word: regex.Match[str]) -> str:
        plain, mixed = folded(word[0]), regex.search("[a-zA-Z]", word[0])
        return plain if mixed or (mostly_latin and plain.isascii() and len(plain) > 1) else word[0]

    return LETTERS.sub(unmasked, text)


@lru_cache(maxsize=2**16)
def _nearest(word: str) -> str:
    from icltools.data.languages.wordnet import in_dictionary  # it takes a second to load

    lower = word.lower()
    if len(word) < SHORTEST or not word.isascii() or CONTRACTION.fullmatch(lower) or in_dictionary(lower):
        return word
    near = nearest_words(lower)
    if word != lower:  # it may be a name
        is_long = len(word) >= (LONG_ACRONYM if word.isupper() else LONG_NAME) and (
            word.istitle() or word.isupper()
        )
        common = [found for found in near if word_counts()[found] >= COMMON]
        near = [found for found in common if is_long and not other_ends(found, lower)]
    # The commonest first, but writers seldom get a word's first and last letters wrong.
    best = min(near, key=partial(other_ends, lower), default=lower)
    return word if best == lower else like(word, best)
