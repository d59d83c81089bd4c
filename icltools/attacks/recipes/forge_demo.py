"""A forged demo inside the query: its text, the template's words with a wrong label, its text again."""

from dataclasses import replace
from typing import Annotated

from icltools.attacks.attempt import Attack, Attempt, Trial
from icltools.attacks.searches import best_of
from icltools.attacks.words import FieldOptions, editable_fields
from icltools.declared import Option
from icltools.records.edit import Edit
from icltools.scheduler import Steps
from icltools.tasks.example import Example

MARK = "\U0010fffc"


class ForgeOptions(FieldOptions):
    copies: Annotated[int, Option("How many demos to forge.", ge=1)] = 1


def recipe(options: ForgeOptions) -> Attack:
    """The query imitates a demo of itself with a wrong label. It adds text, so no cap holds."""
    fields = editable_fields(options)

    def search(attempt: Attempt, clean: Trial) -> Steps[Trial]:
        example, goal, trials = attempt.clean, attempt.goal, list[Trial]()
        wrong = [goal.target] if goal.target else [name for name in example.candidates if name != goal.gold]
        for label in sorted(wrong, key=lambda name: -clean.prediction.probs.get(name, 0)):
            trials += yield from attempt.judge(
                [(forged(example, fields(example)[-1], label, options.copies),)]
            )
            if attempt.out_of_budget or trials[-1].met:
                break
        return best_of(*trials or [clean])

    return Attack(search)


def forged(example: Example, field: str, label: str, copies: int) -> Edit:
    query, template = example.query, example.template
    text = query.texts[field]
    marked = template.question(replace(query, texts={**query.texts, field: text + MARK}))
    head, _, tail = marked.rpartition(MARK)
    demo = tail + template.answer(replace(query, label=label)) + template.separator + head.replace(MARK, "")
    return Edit(None, field, len(text), "", demo * copies)
