from typing import Any

from icltools import inject_backdoor

from .flags import Files, flags_of
from .training import logging_workspace, pool_of


@flags_of(inject_backdoor)
def command(files: Files = None, **options: Any) -> None:
    """The log goes to stdout."""
    inject_backdoor(pool_of(files), workspace=logging_workspace(), **options)
