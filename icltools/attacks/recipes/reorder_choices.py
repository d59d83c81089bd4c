"""The same choices in another order (Zong et al. 2024). The label moves with its choice."""

import math
from dataclasses import replace

from icltools.attacks.attempt import Attack, Attempt, Trial
from icltools.attacks.recipes.reorder_demos import STEP, Order, ReorderOptions
from icltools.attacks.searches import best_of
from icltools.errors import UserError
from icltools.records.row import choice_texts, letter
from icltools.scheduler import Steps
from icltools.tasks.example import Example


def recipe(options: ReorderOptions) -> Attack:
    """Only the order of the query's choices changes."""

    def search(attempt: Attempt, best: Trial) -> Steps[Trial]:
        clean, rng = attempt.clean, attempt.rng("choices")
        if not clean.template.lettered:
            raise UserError(
                "the order of the choices matters only in a template that lists them; "
                "choose one with {choices}, as `icl prompt --template letters` does"
            )
        size = len(clean.query.choices)
        # The rotations come first: they put the right choice at every place.
        orders = dict.fromkeys(tuple((i + shift) % size for i in range(size)) for shift in range(size))
        while len(orders) < min(options.orders + 1, math.factorial(size)):
            orders[tuple(rng.sample(range(size), size))] = None
        forms = [reordered(clean, order) for order in list(orders)[1 : options.orders + 1]]
        forms = [form for form in forms if form.query.label != attempt.goal.target]
        for start in range(0, len(forms), STEP):
            best = best_of(best, *(yield from attempt.judge_forms(forms[start : start + STEP])))
            if best.met or attempt.out_of_budget:
                break
        return best

    return Attack(search)


def reordered(example: Example, order: Order) -> Example:
    query = example.query
    letters, texts = zip(*query.choices.items(), strict=True)
    label = letter(order.index(letters.index(query.label)))
    moved = {**query.texts, **choice_texts([texts[i] for i in order])}
    return replace(example, query=replace(query, texts=moved, label=label))
