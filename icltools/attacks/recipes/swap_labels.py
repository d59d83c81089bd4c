"""Swap-Labels and Swap-Labels (Fix) (Yu et al. 2024, A.3). The cap of half the shots is ours."""

from typing import Annotated, Literal

from icltools.attacks.attempt import Attack
from icltools.attacks.searches.exhaustive import Exhaustive
from icltools.attacks.searches.greedy import Greedy
from icltools.attacks.transformations.demo_labels import (
    SwapOptions,
    demo_labels,
    exchanges,
    other_classes,
    placeholder,
)
from icltools.core.declared import Option
from icltools.core.traits import declares


class SwapLabelsOptions(SwapOptions):
    search: Annotated[Literal["greedy", "exhaustive"], Option("greedy, or exhaustive to try every set.")] = (
        "greedy"
    )


@declares(threat="demos", needs=["prompt"])
def recipe(options: SwapLabelsOptions) -> Attack:
    """Demos get the label of another class."""
    if options.search == "exhaustive":
        return Attack(Exhaustive(demo_labels, other_classes, options.cap), edits_demos=True, guided=False)
    return Attack(
        Greedy(demo_labels, placeholder, other_classes, options.cap), edits_demos=True, can_screen=True
    )


@declares(threat="demos", needs=["prompt"])
def fixed_counts(options: SwapOptions) -> Attack:
    """Demos exchange labels, so that each class keeps its count."""
    return Attack(Greedy(demo_labels, placeholder, exchanges, options.cap), edits_demos=True)
