"""Which language a text or a table is in."""

from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from icltools.core.errors import choose
from icltools.data.languages.chinese import Chinese
from icltools.data.languages.english import ENGLISH
from icltools.data.languages.german import German
from icltools.data.languages.language import Language
from icltools.data.languages.turkish import Turkish

IN_FULL = {each.code: each for each in (ENGLISH, German("de"), Turkish("tr"), Chinese("zh"))}
SURE, READ_CHARACTERS = 0.9, 1000
READ_ROWS, MOST_OF_A_TABLE = 200, 0.9


@cache
def language_named(code: str) -> Language:
    if code not in IN_FULL:
        choose("language", code, dict.fromkeys(_identifier().nb_classes))
    return IN_FULL.get(code) or Language(code)


def language_of(text: str) -> Language:
    """English, where the text does not show it."""
    return language_named(_code_of(text[:READ_CHARACTERS]) or ENGLISH.code)


def language_of_most(texts: Iterable[str]) -> str | None:
    """The code of a table's language. None if it has several."""
    codes = Counter(filter(None, (_code_of(text[:READ_CHARACTERS]) for text in islice(texts, READ_ROWS))))
    if not codes:
        return ENGLISH.code
    ((code, count),) = codes.most_common(1)
    return code if count >= MOST_OF_A_TABLE * codes.total() else None


@lru_cache(maxsize=1024)
def _code_of(text: str) -> str | None:
    """A short text fits many languages. It may still tell those apart that icl knows in full."""
    chances = dict(_identifier().rank(text.lower()))
    for among in (chances.keys(), IN_FULL.keys()):
        best = max(among, key=chances.__getitem__)
        if chances[best] > SURE * sum(chances[code] for code in among):
            return best
    return None


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
