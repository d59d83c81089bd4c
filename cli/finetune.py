from typing import Any

from icltools import finetune

from .flags import Files, flags_of
from .training import logging_workspace, pool_of


@flags_of(finetune)
def command(files: Files = None, **options: Any) -> None:
    """The log goes to stdout."""
    finetune(pool_of(files), workspace=logging_workspace(), **options)
