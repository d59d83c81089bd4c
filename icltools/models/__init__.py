"""Back ends: the ways to reach a model. Each is a function from its options to a `Source`."""

from functools import cache

from icltools.core.catalog import Catalog
from icltools.core.declared import declared

BACKENDS = Catalog(
    "back end",
    {
        "local": "icltools.models.local.source:source",
        "served": "icltools.models.served.source:source",
        "function": "icltools.models.function:source",
        "loaded": "icltools.models.local.loaded:source",
        "python": "icltools.models.function:backend_source",
        "app": "icltools.models.app.source:source",
    },
)
"""The last one whose options accept what is given is taken."""


@cache
def model_settings() -> tuple[str, ...]:
    """The names that `score` and `attack` may have in the setup for their model."""
    options = (declaration for part in BACKENDS.parts for declaration in declared(part.options).values())
    return (
        "model",
        "served",
        "app",
        "base_model",
        *dict.fromkeys(declaration.name for declaration in options if declaration.option.recorded),
    )
