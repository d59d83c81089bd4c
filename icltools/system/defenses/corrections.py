"""A vote over the corrections of a query, in which all must agree.

If one of them is what the writer meant, the answer is the clean text's or a refusal, whatever the typos.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Annotated

from icltools.core.declared import Option
from icltools.core.traits import declares
from icltools.data.tasks.example import Example, Prediction
from icltools.system.defenses import Defense
from icltools.system.defenses.normalize import NormalizeOptions, kept_words
from icltools.system.defenses.readings import Reader, read_as
from icltools.system.defenses.vote import polled, tally, votes_for


class CorrectionsOptions(NormalizeOptions):
    copies: Annotated[int, Option("How many copies vote.", ge=1)] = 8


@declares(threat="query", needs=["right answers"], acts_on="vote", gives=["unanimity"])
def defense(options: CorrectionsOptions) -> Defense:
    """Asks about each way to correct the query's typos, and refuses it unless the answers agree."""
    reader = Reader(kept_words(options))

    @lru_cache(maxsize=4096)
    def corrections(text: str) -> list[str]:
        """The likeliest first. With --reject there are none if a word is near no known one."""
        plain = reader.plain(text)
        unknown = reader.unknown_words(plain)
        is_readable = all(word.readings for word in unknown)
        if options.reject and not is_readable:
            return []
        count = max((len(word.readings) for word in unknown), default=1)
        found = [read_as(plain, unknown, choice) for choice in range(max(count, 1))]
        # The model may read a word that the dictionary can't, so a text with one also votes as it was typed.
        return found if is_readable else [found[0], plain, *found[1:]]

    def voters(example: Example) -> list[Example]:
        query = example.query
        by_field = {name: corrections(text) for name, text in query.texts.items()}
        if not all(by_field.values()):
            return []
        count = min(max(map(len, by_field.values())), options.copies)
        forms = [{name: found[i % len(found)] for name, found in by_field.items()} for i in range(count)]
        return [replace(example, query=replace(query, texts=texts)) for texts in forms]

    def decide(example: Example, ballots: Sequence[Prediction]) -> Prediction:
        if not ballots:
            return Prediction(None, mended={})
        likeliest, typed = voters(example)[0].query.texts, example.query.texts
        changed = {name: text for name, text in likeliest.items() if text != typed[name]}
        said = tally(example, ballots)
        said = replace(said, certified=None, mended={**changed, **(said.mended or {})})
        if votes_for(said.label or "", example, ballots) < len(ballots):
            return replace(said, label=None, probs={}, watched=None, is_unlisted=False)
        return said

    return polled(voters, decide)
