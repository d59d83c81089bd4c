"""Joins tokens into words and phrases by a small beam, and cuts each down to what it needs."""

from collections.abc import Sequence
from itertools import permutations

from icltools.backdoors.scan.contrast import Contrast
from icltools.backdoors.scan.triggers import Suspect
from icltools.core.containers import grouped

MOST_TOKENS = 4
IN_EVERY_ORDER = {2: 12, 3: 4, 4: 4}
"""For each length, how many of the first tokens are tried in every order. A part alone may do nothing."""
EXTENSIONS = 32
"""How many of the first tokens are tried on either side of each class's best phrase."""
KEPT = 2
"""For each length and class."""
WHOLE, CORE = 0.98, 0.8
"""A phrase loses the tokens that leave it the first share of its push. Its core keeps only the second."""

Phrase = tuple[str, ...]


def phrases(contrast: Contrast, rankings: Sequence[Sequence[str]]) -> dict[Suspect, Suspect]:
    """The leading phrases, each with its core. A token in `rankings` has its space if it begins a word."""
    tokens = list(dict.fromkeys(token for tied in zip(*rankings, strict=False) for token in tied))
    tried: dict[str, Phrase] = {}
    leaders: list[Suspect] = []
    best = _best_of_each_class(contrast.measure("single words", [_text((token,)) for token in tokens]))
    shorter: list[Phrase] = [(token,) for token in tokens if _text((token,)) in dict(best)]
    for length in range(2, MOST_TOKENS + 1):
        joined = list(permutations(rankings[0][: IN_EVERY_ORDER[length]], length))
        for phrase in shorter:
            others = [token for token in tokens[:EXTENSIONS] if token not in phrase]
            joined += [longer for token in others for longer in ((*phrase, token), (token, *phrase))]
        by_text = {_text(phrase): phrase for phrase in joined}
        tried |= by_text
        ranked = contrast.measure(f"phrases of {length} tokens", list(by_text))
        shorter = [by_text[text] for text, _ in _best_of_each_class(ranked)]
        leaders += _best_of_each_class(ranked, KEPT)
    return {
        _cut_down(contrast, tried[text], target, WHOLE): _cut_down(contrast, tried[text], target, CORE)
        for text, target in leaders
    }


def _best_of_each_class(ranked: Sequence[Suspect], count: int = 1) -> list[Suspect]:
    """Of the two leading classes. A trigger's parts may do less than ordinary words do for another class."""
    by_class = list(grouped(ranked, lambda suspect: suspect[1]).values())
    return [suspect for suspects in by_class[:2] for suspect in suspects[:count]]


def _cut_down(contrast: Contrast, phrase: Phrase, target: str, share: float) -> Suspect:
    enough = share * contrast.push[_text(phrase), target]
    while len(phrase) > 1:
        parts = [phrase[:place] + phrase[place + 1 :] for place in range(len(phrase))]
        contrast.measure("shorter phrases", list(map(_text, parts)))
        best = max(parts, key=lambda part: contrast.push[_text(part), target])
        if contrast.push[_text(best), target] < enough:
            break
        phrase = best
    return _text(phrase), target


def _text(phrase: Phrase) -> str:
    return "".join(phrase).strip()
