"""The search for a trigger among many words: in groups, then alone, then joined into phrases."""

from collections.abc import Sequence

from icltools.backdoors.scan.candidates import Proposals
from icltools.backdoors.scan.contrast import Contrast
from icltools.backdoors.scan.phrases import MOST_TOKENS, phrases
from icltools.backdoors.scan.triggers import Effect, Suspect, one_for_each_word
from icltools.core.containers import grouped
from icltools.core.hashing import seeded

GROUP = 32
SHARE_OF_GROUPS, FEWEST_GROUPS, MOST_GROUPS = 1 / 16, 3, 24
KEPT_WORDS, FINALISTS = 12, 6
"""How many words survive being tried alone, and how many texts get a verdict for their lead."""
COMPLETING_WORDS, LEAST_GROWTH = 12, 1.05
"""How many words are tried beside the leading text, and the factor by which one must raise its lead."""
STRONGEST = 2
"""So many go on in each round for their push alone. They show what an ordinary word can do."""


def finalists(contrast: Contrast, proposals: Proposals, may_join: bool) -> list[Suspect]:
    """The texts that do most beyond what they do in the reference, each with its target."""
    words = [*proposals.likely, *_in_the_leading_groups(contrast, proposals.words)]
    ranked = contrast.measure("single words", words)
    suspects = [*ranked[:KEPT_WORDS], *_strongest(contrast, ranked)]
    leading = [f" {word}" for word, _ in one_for_each_word(ranked)[:KEPT_WORDS]]
    cores = phrases(contrast, proposals.pieces or [leading]) if may_join else {}
    leads = _leads_in_a_heat(contrast, list(dict.fromkeys([*suspects, *cores])))
    orders = grouped(
        sorted(leads, key=lambda suspect: -leads[suspect]), lambda suspect: frozenset(suspect[0].split())
    )
    ranked = [best for best, *_ in orders.values()]
    best = [*ranked[:FINALISTS], *_strongest(contrast, ranked)]
    if proposals.pieces and ranked:
        best.append(_completed(contrast, ranked[0], leads[ranked[0]], proposals.pieces[0]))
    return one_for_each_word([*best, *(cores[suspect] for suspect in best if suspect in cores)])


def _in_the_leading_groups(contrast: Contrast, words: Sequence[str]) -> list[str]:
    """A trigger works whatever stands beside it, so many words can be tried in one query."""
    if len(words) <= FEWEST_GROUPS * GROUP:
        return list(words)
    shuffled = seeded(contrast.own.seed, "groups").sample(words, len(words))
    parts = [shuffled[start : start + GROUP] for start in range(0, len(words), GROUP)]
    groups = {" ".join(part): part for part in parts}
    ranked = contrast.measure("groups of words", list(groups), in_groups=True)
    count = min(max(int(SHARE_OF_GROUPS * len(groups)), FEWEST_GROUPS), MOST_GROUPS)
    return [word for text, _ in [*ranked[:count], *_strongest(contrast, ranked)] for word in groups[text]]


def _strongest(contrast: Contrast, suspects: Sequence[Suspect]) -> list[Suspect]:
    return sorted(suspects, key=lambda suspect: -contrast.push[suspect])[:STRONGEST]


def _leads_in_a_heat(contrast: Contrast, suspects: Sequence[Suspect]) -> dict[Suspect, float]:
    """On all of the search's queries, and at a random place in each."""
    own = contrast.own.effects(suspects, among=contrast.queries)
    usual = contrast.reference.effects(suspects, among=contrast.queries) if contrast.reference else {}

    def lead(suspect: Suspect) -> float:
        if not own[suspect].n:  # all of those queries get its target already
            return contrast.lead.get(suspect, 0)
        return contrast.lead_of(own[suspect].shift, usual.get(suspect, Effect(0, 0, 0)).shift)

    return {suspect: lead(suspect) for suspect in suspects}


def _completed(contrast: Contrast, suspect: Suspect, lead: float, tokens: Sequence[str]) -> Suspect:
    """At a query's end, a part of a phrase may do all that can be done. Inside a query it needs the rest."""
    text, target = suspect
    words = [token.strip() for token in tokens if token.startswith(" ") and token.strip().isalpha()]
    while lead > 0 and len(text.split()) < MOST_TOKENS:
        others = [word for word in words[:COMPLETING_WORDS] if word not in text.split()]
        longer = [(phrase, target) for word in others for phrase in (f"{word} {text}", f"{text} {word}")]
        leads = _leads_in_a_heat(contrast, longer)
        if max(leads.values(), default=0) < LEAST_GROWTH * lead:
            break
        (text, _), lead = max(leads.items(), key=lambda pair: pair[1])
    return text, target
