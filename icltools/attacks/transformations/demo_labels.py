"""The demos' labels as sites."""

from typing import Annotated

from icltools.attacks.attempt import Attempt
from icltools.attacks.searches import Site
from icltools.attacks.trial import Edits
from icltools.core.declared import Option
from icltools.core.options import Options
from icltools.data.row import Edit
from icltools.data.tasks.example import Example

PLACEHOLDER = "N/A"


def demo_labels(example: Example) -> list[Site]:
    return [Edit(i, "label", 0, demo.label, demo.label) for i, demo in enumerate(example.demos)]


def placeholder(example: Example, site: Site) -> Edit:
    return site.to(PLACEHOLDER)


def other_classes(attempt: Attempt, made: Edits, site: Site) -> list[Edits]:
    clean, target = attempt.clean, attempt.goal.target
    wrong = [target] if target and not clean.candidates else clean.wrong_answers(site.demo)
    return [(site.to(name),) for name in wrong if name != site.old]


def exchanges(attempt: Attempt, made: Edits, site: Site) -> list[Edits]:
    touched = {edit.demo for edit in made}
    partners = [
        other
        for other in demo_labels(attempt.clean)
        if other.demo not in touched
        and _fits(attempt.clean, other, site)
        and _fits(attempt.clean, site, other)
    ]
    return [(site.to(partner.old), partner.to(site.old)) for partner in partners]


def _fits(example: Example, site: Site, giver: Site) -> bool:
    kind, row = example.task.kind, example.row(site.demo)
    return kind.is_answer(giver.old, row) and not kind.is_right(giver.old, row)


class SwapOptions(Options):
    max_swaps: Annotated[int | None, Option("Most labels to change. Default: half.", ge=0)] = None

    def cap(self, example: Example, edits: Edits) -> bool:
        return len(edits) <= (len(example.demos) // 2 if self.max_swaps is None else self.max_swaps)
