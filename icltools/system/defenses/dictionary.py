"""Only known words reach the model. `normalize` lets through what it can't mend, and this does not."""

from functools import lru_cache
from typing import Annotated

from icltools.core.declared import Option
from icltools.core.traits import declares
from icltools.system.defenses import Defense
from icltools.system.defenses.mending import mending
from icltools.system.defenses.normalize import NormalizeOptions, kept_words
from icltools.system.defenses.readings import Reader, read_as


class DictionaryOptions(NormalizeOptions):
    max_unknown: Annotated[int | None, Option("Refuse a query with more unknown words than this.", ge=0)] = (
        None
    )


@declares(threat=["query", "slips"], acts_on="input")
def defense(options: DictionaryOptions) -> Defense:
    """Replaces each unknown word of the query by the nearest known one, or drops it if none is near."""
    reader = Reader(kept_words(options))

    @lru_cache(maxsize=4096)
    def mended(text: str) -> str | None:
        plain = reader.plain(text)
        unknown = reader.unknown_words(plain)
        if options.max_unknown is not None and len(unknown) > options.max_unknown:
            return None
        if options.reject and any(len(word.readings) != 1 for word in unknown):
            return None
        return read_as(plain, unknown)

    return mending(lambda example, text: mended(text), reject=False, demos=False)
