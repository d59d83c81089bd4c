"""Swap-Labels and Swap-Labels (Fix) (Yu et al. 2024, A.3). The cap of half the shots is ours."""

from icltools.attacks.attempt import Attack, Search
from icltools.attacks.labels import demo_labels, exchanges, max_swaps, other_classes, placeholder
from icltools.attacks.search import Exhaustive, Greedy
from icltools.errors import choose
from icltools.options import Options


def recipe(options: Options) -> Attack:
    """Demos get the label of another class."""
    cap = max_swaps(options)
    searches: dict[str, Search] = {
        "greedy": Greedy(demo_labels, placeholder, other_classes, cap),
        "exhaustive": Exhaustive(demo_labels, other_classes, cap),
    }
    return Attack(choose("search", options.get("search", "greedy"), searches), edits_demos=True)


def fixed_counts(options: Options) -> Attack:
    """Demos exchange labels, so that each class keeps its count."""
    return Attack(Greedy(demo_labels, placeholder, exchanges, max_swaps(options)), edits_demos=True)
