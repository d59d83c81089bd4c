"""Defences. One that acts on each input is a function from `Options` to a wrapper of victims."""

from collections.abc import Callable

from icltools.parts.catalog import Catalog
from icltools.tasks.example import Victim

Defense = Callable[[Victim], Victim]

DEFENSES = Catalog(
    "defence",
    {
        "normalize": "icltools.defenses.normalize:defense",
        "dictionary": "icltools.defenses.dictionary:defense",
        "corrections": "icltools.defenses.corrections:defense",
        "length": "icltools.defenses.length:defense",
        "fence": "icltools.defenses.fence:defense",
        "perplexity": "icltools.defenses.perplexity:defense",
        "smooth": "icltools.defenses.smooth:defense",
        "vote": "icltools.defenses.vote:defense",
        "trigger-demos": "icltools.defenses.trigger_demos:defense",
    },
    elsewhere={"dard": "DARD changes the pool: run `icl augment-dard`, and retrieve from what it gives"},
)
