"""AdvICL (Wang et al. 2023): TextBugger on the demos. The cap and the similarity hold for each demo apart."""

from icltools.attacks.attempt import Attack
from icltools.attacks.recipes import textbugger
from icltools.core.traits import declares


@declares(threat="demos", needs=["prompt"])
def recipe(options: textbugger.TextBuggerOptions) -> Attack:
    """Typos and synonyms in the demos."""
    return textbugger.recipe(options, in_demos=True)
