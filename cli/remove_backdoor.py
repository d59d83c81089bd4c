from typing import Any

from icltools import remove_backdoor

from .flags import flags_of
from .output import records_of
from .training import logging_workspace


@flags_of(remove_backdoor)
def command(**options: Any) -> None:
    """The log goes to stdout. With --pool and no --trigger, it reads the findings of a scan from stdin."""
    if "pool" in options and not options.keys() & {"trigger", "findings"}:
        options["findings"] = records_of(None)
    remove_backdoor(workspace=logging_workspace(), **options)
