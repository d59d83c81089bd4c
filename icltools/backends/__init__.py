"""Back ends: the ways to reach a model. Each is a function from its options to a `Source`."""

from functools import cache

from icltools.declared import declared
from icltools.parts import Catalog

BACKENDS = Catalog(
    "back end",
    {
        "local": "icltools.backends.local.source:source",
        "served": "icltools.backends.served.source:source",
        "function": "icltools.backends.function:source",
        "loaded": "icltools.backends.local.loaded:source",
        "python": "icltools.backends.python:source",
    },
)
"""The last one whose options accept what is given is taken."""


@cache
def model_settings() -> tuple[str, ...]:
    """The names that `score` and `attack` may have in the setup for their model."""
    options = (each for part in BACKENDS.parts for each in declared(part.options).values())
    return (
        "model",
        "served",
        "base_model",
        *dict.fromkeys(each.name for each in options if each.option.recorded),
    )
