"""A `Backend` of one's own, passed as `model=` in Python."""

from collections.abc import Mapping
from typing import Any

from icltools.backends.base import Backend, ModelOptions, Source
from icltools.backends.naming import IN_MEMORY
from icltools.basics.hashing import digest
from icltools.parts.code import code_in_memory


class PythonOptions(ModelOptions):
    @classmethod
    def accepts(cls, given: Mapping[str, Any]) -> bool:
        return isinstance(given["model"], Backend)


def source(options: PythonOptions) -> Source:
    """In Python: an object of your own subclass of Backend."""
    backend: Any = options.model
    name = backend.name or type(backend).__name__
    revision = digest(code_in_memory(type(backend)), backend._made_with)
    settings = {"model": IN_MEMORY + name, "revision": revision}
    return Source(lambda: backend, settings, {"model": name, "device": None, "training": None})
