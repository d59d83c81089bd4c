from typing import Any

from icltools import remove_backdoor

from .flags import flags_of
from .training import logging_workspace


@flags_of(remove_backdoor)
def command(**options: Any) -> None:
    """The log goes to stdout."""
    remove_backdoor(workspace=logging_workspace(), **options)
