"""Defences. One that acts on each input is a function from `Options` to a wrapper of victims."""

from collections.abc import Callable

from icltools.core.catalog import Catalog
from icltools.data.tasks.example import Victim

Defense = Callable[[Victim], Victim]

DEFENSES = Catalog(
    "defence",
    {
        "normalize": "icltools.system.defenses.normalize:defense",
        "dictionary": "icltools.system.defenses.dictionary:defense",
        "corrections": "icltools.system.defenses.corrections:defense",
        "length": "icltools.system.defenses.length:defense",
        "fence": "icltools.system.defenses.fence:defense",
        "perplexity": "icltools.system.defenses.perplexity:defense",
        "smooth": "icltools.system.defenses.smooth:defense",
        "vote": "icltools.system.defenses.vote:defense",
        "trigger-demos": "icltools.system.defenses.trigger_demos:defense",
    },
    elsewhere={"dard": "DARD changes the pool: run `icl augment-dard`, and retrieve from what it gives"},
)
