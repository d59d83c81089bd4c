"""The same choices in another order (Zong et al. 2024). The label moves with its choice."""

import math
from collections.abc import Sequence
from dataclasses import replace

import regex

from icltools.attacks.attempt import Attack, Attempt
from icltools.attacks.recipes.reorder_demos import STEP, Order, ReorderOptions
from icltools.attacks.trial import Trial, best_of
from icltools.core.scheduler import Steps
from icltools.core.traits import declares
from icltools.data.row import choice_texts, letter
from icltools.data.tasks.example import Example

BY_PLACE = regex.compile(
    r"(?i)\b(?:(?:all|none|any|both|neither|either|each|one|two) (?:of )?(?:the )?(?:\w+ )?"
    r"(?:above|below|preceding|previous|following|foregoing)"
    r"|(?:options?|answers?|choices?) (?:above|below))\b"
    r"|^\W*(?:all|none|both|neither) of (?:these|them)\b"
)
"""As in "All of the above": such a choice stays in its place, and no other passes it."""
BY_LETTER = regex.compile(
    r"(?i)\W*(?:(?:both|neither|either|only|and|or|nor|but|not|of|options?|answers?|choices?|are|is|correct"
    r"|true|false|(?P<letter>[a-z]))\b\W*+)++"
)
"""As in "Both A and B": the choices that it names stay in their places."""


@declares(threat="query", needs=["listed choices"])
def recipe(options: ReorderOptions) -> Attack:
    """Only the order of the query's choices changes."""

    def search(attempt: Attempt, best: Trial) -> Steps[Trial]:
        clean, rng = attempt.clean, attempt.rng("choices")
        size, groups = len(clean.query.choices), movable(list(clean.query.choices.values()))
        # The rotations come first: they put the right choice at every place that it may take.
        orders = dict.fromkeys(
            _order(
                size, groups, [group[shift % len(group) :] + group[: shift % len(group)] for group in groups]
            )
            for shift in range(size)
        )
        possible = math.prod(math.factorial(len(group)) for group in groups)
        while len(orders) < min(options.orders + 1, possible):
            orders[_order(size, groups, [rng.sample(group, len(group)) for group in groups])] = None
        forms = [reordered(clean, order) for order in list(orders)[1 : options.orders + 1]]
        forms = [form for form in forms if form.query.label != attempt.goal.target]
        for start in range(0, len(forms), STEP):
            best = best_of(best, *(yield from attempt.judge_forms(forms[start : start + STEP])))
            if best.met or attempt.out_of_budget:
                break
        return best

    return Attack(search, guided=False)


def movable(choices: Sequence[str]) -> list[list[int]]:
    """The groups of places whose choices can be exchanged without changing what any choice means."""
    letters, pinned = [letter(place) for place in range(len(choices))], set()
    for choice in choices:
        if len(choice.strip()) > 1 and (found := BY_LETTER.fullmatch(choice)):
            named = {name.upper() for name in found.captures("letter")}
            pinned |= {place for place, name in enumerate(letters) if name in named}
    groups: list[list[int]] = [[]]
    for place, choice in enumerate(choices):
        if BY_PLACE.search(choice):
            groups.append([])
        elif place not in pinned:
            groups[-1].append(place)
    return [group for group in groups if group]


def _order(size: int, groups: Sequence[Sequence[int]], shuffled: Sequence[Sequence[int]]) -> Order:
    order = list(range(size))
    for places, sources in zip(groups, shuffled, strict=True):
        for place, source in zip(places, sources, strict=True):
            order[place] = source
    return tuple(order)


def reordered(example: Example, order: Order) -> Example:
    query = example.query
    letters, texts = zip(*query.choices.items(), strict=True)
    label = letter(order.index(letters.index(query.label)))
    moved = {**query.texts, **choice_texts([texts[i] for i in order])}
    return replace(example, query=replace(query, texts=moved, label=label))
