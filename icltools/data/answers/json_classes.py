"""What a table's labels show about the parts of an answer in JSON."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from icltools.data.answers.calls import NAME
from icltools.data.answers.json_parts import gist_of
from icltools.data.answers.matching import value_of
from icltools.data.answers.structured import as_word, is_nested
from icltools.data.row import Row
from icltools.data.text import letters_of

MOST_CLASSES, MOST_VALUES, ROWS_OF_A_VALUE, OFTEN_QUOTED = 100, 30, 3, 0.8

Found = Sequence[tuple[Row, Any]]
"""The values of one part, each with its row."""


def categories_among(by_part: Mapping[str, Found], has_calls: bool) -> dict[str, list[str]]:
    return {
        name: _values(own)[:MOST_CLASSES]
        for name, own in sorted(by_part.items())
        if (has_calls and name == NAME) or _is_a_category(own, has_calls)
    }


def optional_among(by_part: Mapping[str, Found], rows: int) -> list[str]:
    """The parts that at most half of the rows have."""
    counts = Counter({name: len({id(row) for row, _ in own}) for name, own in sorted(by_part.items())})
    return sorted([name for name, count in counts.most_common() if count <= rows / 2][:MOST_CLASSES])


def _values(parts: Found) -> list[str]:
    """The commonest first."""
    counts = Counter(gist_of(part) for _, part in parts)
    spellings = {gist_of(word): word for word in sorted(as_word(part) for _, part in parts)}
    return [spellings[gist] for gist in sorted(spellings, key=lambda gist: (-counts[gist], gist))]


def _is_a_category(parts: Found, is_an_argument: bool) -> bool:
    """It has few values, and they are not copied from the text.

    A typo in "refund" leaves the `team` what it was, so common words may stand in the text all the same.
    """
    if any(is_nested(part) for _, part in parts):
        return False
    values = _values(parts)
    if not len(values) <= min(MOST_VALUES, len(parts) / ROWS_OF_A_VALUE):
        return False
    if any(value_of(value) is not None for value in values) and len(values) > MOST_VALUES / 3:
        return False
    quoted = [row for row, part in parts if letters_of(as_word(part)) in letters_of(row.text)]
    are_common_words = not is_an_argument and all(value.islower() for value in values)
    return are_common_words or len(quoted) < OFTEN_QUOTED * len(parts)
